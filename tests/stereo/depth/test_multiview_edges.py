from dataclasses import replace

import cv2
import numpy as np
import pytest

import stereo
from stereo.depth import Rectifier
from stereo.depth.multiview_edges import sharpen_edges

WALL, POST = 4, 12  # disparities


@pytest.fixture(scope="module")
def scene(texture, photograph):
    """Three cameras, paired, that see a dark post before a light wall, and where the middle one sees the post."""
    y, x = np.ogrid[:80, :200]
    wall, post, covers = 130 + texture((80, 200)) / 3, 20 + texture((80, 200), 1) / 6, abs(x - 90 - y / 4) < 6
    middle = stereo.Camera((160, 80), np.array([[100, 0, 79.5], [0, 100, 39.5], [0, 0, 1]]))
    cameras, frames = {}, {}
    for name, side in [("middle", 0), ("east", 1), ("west", -1)]:
        cameras[name] = replace(middle, camera_from_rig=stereo.Pose(np.eye(3), np.array([-0.1 * side, 0, 0])))
        near, far = (np.s_[:, 20 + side * shift :] for shift in (POST, WALL))
        levels = np.where(covers[near][:, :160], post[near][:, :160], wall[far][:, :160])
        frames[name] = photograph(cv2.GaussianBlur(levels, (0, 0), 0.6), side + 1)
    return Rectifier(stereo.Rig(cameras))(frames).to_match, covers[:, 20:180]


@pytest.mark.parametrize("spread_px", [0, 1, 3])
def test_a_spread_edge_returns_to_within_a_pixel(scene, spread_px):
    pairs, covers = scene
    spread = cv2.dilate(covers.astype(np.uint8), np.ones((1, 2 * spread_px + 1), np.uint8))
    z_m = (10 / np.where(spread, POST, WALL)).astype(np.float32)
    z_m[30:34] = np.nan
    sharpened = sharpen_edges(z_m, pairs)
    np.testing.assert_array_equal(np.isnan(sharpened), np.isnan(z_m))
    # A quarter of the 152 pixels along the two edges. The other views alone misplace them all.
    assert np.count_nonzero(np.abs(10 / sharpened - np.where(covers, POST, WALL)) > 1) < 38
