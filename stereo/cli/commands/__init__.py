"""One module for each `stereo` command."""
