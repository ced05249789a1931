from dataclasses import replace

import numpy as np
import pytest

import stereo

FOCAL_PX, BASELINE_M, DISPARITY_PX = 400, 0.1, 20


@pytest.fixture(scope="module")
def wall(texture, photograph):
    """A wall whose texture fades from bold to none."""
    matrix = np.array([[FOCAL_PX, 0, 159.5], [0, FOCAL_PX, 119.5], [0, 0, 1]])
    rig = stereo.Rig.from_opencv(
        matrix, np.zeros(5), matrix, np.zeros(5), np.eye(3), [-BASELINE_M, 0, 0], image_size=(320, 240)
    )
    paint = 128 + (texture((240, 340)) - 128) * np.linspace(1, -0.3, 240).clip(0)[:, None] ** 2
    frames = {"left": photograph(paint[:, :320], 1, 3), "right": photograph(paint[:, DISPARITY_PX:], 2, 3)}
    return stereo.DepthEstimator(rig, (1, 5))(frames)


def test_fainter_texture_is_less_sure_and_errors_lie_within_sigma(wall):
    bold, faint = np.s_[:40], np.s_[110:150]
    sure = np.ma.masked_equal(wall.confidence, 0)
    assert sure[bold].mean() > 0.95
    assert 1 - sure[faint].mean() > 2 * (1 - sure[bold].mean())
    within_pixel = np.abs(wall.disparity_px - DISPARITY_PX) <= 1
    assert sure[faint].mean() == pytest.approx(within_pixel[faint].sum() / sure[faint].count(), abs=0.05)
    assert np.nanmean(wall.sigma_m[bold]) < np.nanmean(wall.sigma_m[faint])
    z_m = FOCAL_PX * BASELINE_M / DISPARITY_PX
    sigma_px = np.nanmedian(wall.reliability.sigma_px(wall.confidence[bold]))
    assert np.nanmedian(wall.sigma_m[bold]) == pytest.approx(z_m * sigma_px / DISPARITY_PX, rel=0.01)
    assert np.mean((np.abs(wall.z_m - z_m) <= wall.sigma_m)[wall.confidence > 0]) > 0.68


def test_guesses_and_other_matchers_claim_nothing(wall):
    unknown = np.isnan(wall.z_m)
    assert unknown.any() and np.isnan(wall.filled().sigma_m[unknown]).all()
    with pytest.raises(stereo.InputError, match="built-in matcher"):
        _ = replace(wall, reliability=None).sigma_m


def test_a_match_on_half_the_baseline_has_twice_the_error(wall):
    confidence = np.float32([0, 0.7, 0.85, 0.97, 1])
    halved = wall.reliability.magnified(confidence, 2)
    np.testing.assert_allclose(wall.reliability.sigma_px(halved), 2 * wall.reliability.sigma_px(confidence), rtol=1e-4)
