"""Bundle adjustment: cameras, the poses of what they saw and its shape, fitted to pixels."""
