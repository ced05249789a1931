"""The image processing behind `Board.detect`.

Compiled code holds a pixel position as the complex number x + iy, which needs no allocation.
"""

import lazy_loader

# Loaded on first use: describing or printing a board needs none of this.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
