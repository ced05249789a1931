from dataclasses import replace

import numpy as np
import pytest

from stereo import CalibrationError, Pose, Rig
from stereo.calibration import refine_rig
from stereo.simulation import stereo_rig


def matches(rig, points, random):
    return {
        name: camera.project(camera.camera_from_rig.apply(points)) + random.normal(0, 0.2, (len(points), 2))
        for name, camera in rig.items()
    }


@pytest.mark.parametrize("cameras", [2, 3])
def test_a_knocked_camera_is_put_back_with_the_baseline_held(cameras):
    random, truth = np.random.default_rng(0), stereo_rig(baseline_m=0.1, cameras=cameras)
    last = truth.names[-1]
    knocked = Pose.from_rotation_vector(np.radians([0.2, 0.15, -0.1])) @ truth[last].camera_from_rig
    points = random.uniform([-0.35, -0.3, 1], [0.4, 0.3, 1], (1000, 3)) * random.uniform(0.6, 2.5, (1000, 1))
    pixels = matches(truth, points, random)
    pixels[last][:50, 1] += random.uniform(5, 50, 50)
    pixels[truth.names[0]][50:60] = np.nan

    refined = refine_rig(Rig({**truth, last: replace(truth[last], camera_from_rig=knocked)}), pixels)

    turn = (refined.rig[last].camera_from_rig @ truth[last].camera_from_rig.inverse()).rotation_vector
    assert np.linalg.norm(turn) < 3 * refined.turn_error_rad[last] < np.radians(0.1)
    assert refined.rig.baseline_m() == pytest.approx(0.1, abs=1e-12)
    assert not refined.inliers[:50].any()
    assert refined.inliers[60:].mean() > 0.98
    assert refined.rms_px < 0.25 < 1 < refined.rms_before_px
    assert np.nanmedian(np.abs(refined.points_in_rig[:, 2] / points[:, 2] - 1)) < 0.01


@pytest.mark.parametrize(("count", "spread", "cause"), [(10, 0.3, "10 good matches"), (200, 0.01, "turn by")])
def test_matches_that_cannot_fix_the_rig_are_refused(count, spread, cause):
    random, rig = np.random.default_rng(0), stereo_rig()
    with pytest.raises(CalibrationError, match=cause):
        refine_rig(rig, matches(rig, random.normal([0, 0, 1.5], spread, (count, 3)), random))
