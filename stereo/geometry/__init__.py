"""Poses, lenses, cameras and rigs, in metres and radians, with OpenCV's axes and pixel centres at integers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
