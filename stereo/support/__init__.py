"""What every part needs: errors, safe file output, optional dependencies, units and progress."""
