"""What every part needs: errors, safe file output, optional dependencies, compiling, units and progress."""
