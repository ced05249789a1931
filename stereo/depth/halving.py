"""Matching parts of a pair at half size, which takes an eighth of the work."""

import cv2
import numpy as np

from stereo.depth.matchers import Masks, Matcher
from stereo.depth.matching.matcher import Matches
from stereo.depth.matching.tiles import even_rows, whole_pixels
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats


def add_rough(
    matcher: Matcher, images: tuple[Image, Image], valid: Masks, found: Matches, fine: Floats, rough: Floats
) -> None:
    """Fill in `found`, in place, within the `rough` boxes but outside the `fine` ones that it was matched in."""
    height, width = np.array(images[0].shape[:2]) // 2
    even = np.s_[: 2 * height, : 2 * width]
    left, right = (cv2.resize(image[even], (width, height), interpolation=cv2.INTER_AREA) for image in images)
    first, second = (even_rows(np.ascontiguousarray(mask[even][::2], np.uint8)).view(bool) for mask in valid)
    least, greatest = found.searched
    halved = matcher(left, right, least // 2, -(-greatest // 2), valid=(first, second), boxes=rough / 2)
    kept = [np.s_[y1:y2, x1:x2] for x1, y1, x2, y2 in whole_pixels(fine, images[0].shape[1::-1])]
    for whole, half, gain in ((found.disparity_px, halved.disparity_px, 2), (found.confidence, halved.confidence, 1)):
        saved = [whole[window].copy() for window in kept]
        for x1, y1, x2, y2 in whole_pixels(rough / 2, (width, height)):
            whole[2 * y1 : 2 * y2, 2 * x1 : 2 * x2] = cv2.resize(gain * half[y1:y2, x1:x2], None, fx=2, fy=2)
        for window, values in zip(kept, saved, strict=True):
            whole[window] = values
