"""Where glare has burnt a view out, so that nothing can be said of it."""

import cv2
import numpy as np

from detection.site.comparing.maps import Mask, square, widened
from detection.site.comparing.overlay import Overlay
from stereo.formats.images import to_grey
from stereo.mapping import Keyframe

_CLIPPED = 250
_HALO_PX = 3
_SHARP_DROP = 0.8  # Beside white paint the image is already this much darker, while glare fades slowly.
_ON_SURFACE_PX = 0.7


def glare(overlay: Overlay) -> Mask:
    """Tell where either view is burnt out over more than a speck.

    A new white patch with a sharp rim that lies on the surface is paint: a reflection lies behind it.
    """
    now, then = _burnt_out(overlay.view), overlay.warp(_burnt_out(overlay.reference))
    if now.any():
        count, labels = cv2.connectedComponents(widened(now, _HALO_PX).view(np.uint8))
        patches = np.asarray(labels, np.int32)
        rim = (patches > 0) & ~widened(now, _HALO_PX - 1)
        dark = to_grey(overlay.view.image)[rim] < _SHARP_DROP * _CLIPPED
        on_surface = np.abs(overlay.view.parallax_px[rim] - overlay.reference_px[rim]) < _ON_SURFACE_PX
        painted = 2 * np.bincount(patches[rim], dark & on_surface, count) > np.bincount(patches[rim], minlength=count)
        now &= ~painted[patches]
    return widened(now | then, _HALO_PX)


def _burnt_out(view: Keyframe) -> Mask:
    clipped = (to_grey(view.image) >= _CLIPPED).view(np.uint8)
    return cv2.morphologyEx(clipped, cv2.MORPH_OPEN, square(2 * _HALO_PX + 1)).view(bool)
