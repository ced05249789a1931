"""Files that Rigsight reads and writes: images, rigs and the calibrations of other tools."""
