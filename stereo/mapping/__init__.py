"""Where the rig is: views registered to each other, a recording's poses, and its fused cloud."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
