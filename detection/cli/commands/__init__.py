"""One module for each `stereo-detect` command."""
