import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detection.visibility import Quality, judge_image
from detection.visibility.survey import Survey
from stereo import InputError
from stereo.formats.images import to_grey
from stereo.simulation import cabinet_scene, render, stereo_rig

ROWS, COLUMNS = np.mgrid[:720, :960]
RIGHT = COLUMNS > 384
RADIUS = np.hypot(COLUMNS - 480, ROWS - 360)


@pytest.fixture(scope="module")
def cabinet():
    return to_grey(render(cabinet_scene(7), stereo_rig()["left"], noise=0).image).astype(np.float32)


def photo(light, noise=2.0):
    return (light + np.random.default_rng(0).normal(0, noise, np.shape(light))).clip(0, 255).round().astype(np.uint8)


def cause(image, **limits):
    flaw = judge_image(image, Quality(**limits)).flaw
    return flaw and flaw.cause


def blurred(light, sigma):
    return cv2.GaussianBlur(light, (0, 0), sigma)


def on_backdrop(light, level):
    """The cabinet in the middle, over a quarter of the image."""
    return np.pad(light[180:540, 240:720], [(180, 180), (240, 240)], constant_values=level)


SPOILED = {
    "quarter exposure": ("dark", lambda light: photo(light / 4, 0.5)),
    "deep shadow": ("dark", lambda light: photo(np.where(RIGHT, 0.08 * light, light))),
    "shadow in the middle": ("dark", lambda light: photo(np.where(RADIUS < 260, 0.1 * light, light))),
    "black": ("dark", lambda light: photo(0 * light, 0)),
    "heavy noise": ("noisy", lambda light: photo(light, 25)),
    "defocus": ("blurred", lambda light: photo(blurred(light, 3))),
    "defocus under noise": ("blurred", lambda light: photo(blurred(light, 3), 6)),
    "defocus over a part": ("blurred", lambda light: photo(np.where(RIGHT, blurred(light, 5), light))),
    "motion across": ("blurred", lambda light: photo(cv2.blur(light, (13, 1)))),
    "motion down": ("blurred", lambda light: photo(cv2.blur(light, (1, 13)))),
    "motion aslant": ("blurred", lambda light: photo(cv2.filter2D(light, -1, np.eye(13) / 13))),
    "haze": ("hazy", lambda light: photo(0.4 * light + 120)),
    "haze over a part": ("hazy", lambda light: photo(np.where(RIGHT, 0.3 * light + 150, light))),
    "overexposure": ("glare", lambda light: photo(3 * light)),
    "overexposure, clipped at 235": ("glare", lambda light: photo(np.minimum(3 * light, 235))),
    "flare": ("glare", lambda light: photo(light + 500 * np.exp(-((RADIUS / 160) ** 2)))),
    "off-white burn-out": ("glare", lambda light: photo(np.where(RADIUS < 180, 242, light))),
    "burnt out from one side": ("glare", lambda light: photo(np.where(RIGHT, 242, light))),
    "capped": ("covered", lambda light: photo(0 * light + 120)),
}


@pytest.mark.parametrize("name", SPOILED)
def test_a_spoiled_photo_is_refused_for_its_cause(cabinet, name):
    expected, spoil = SPOILED[name]
    assert cause(spoil(cabinet)) == expected


SOUND = {
    "as it is": photo,
    "a little dim": lambda light: photo(0.7 * light),
    "a little soft": lambda light: photo(blurred(light, 1)),
    "on white paper": lambda light: photo(on_backdrop(light, 300)),
    "on black cloth": lambda light: photo(on_backdrop(light, 4)),
    "under a white sky": lambda light: photo(np.where(ROWS < 250, 300, light)),
    "with a black thing": lambda light: photo(np.where(RADIUS < 70, 8, light)),
    "at five megapixels": lambda light: photo(cv2.resize(light, (2592, 1944), interpolation=cv2.INTER_CUBIC)),
    "in colour": lambda light: np.dstack([photo(light)] * 3),
}


@pytest.mark.parametrize("name", SOUND)
def test_an_ordinary_photo_is_accepted(cabinet, name):
    assert cause(SOUND[name](cabinet)) is None


def test_a_close_up_of_brushed_metal_is_neither_hazy_nor_blurred():
    grain = cv2.GaussianBlur(np.random.default_rng(1).normal(size=(720, 960)), (0, 0), sigmaX=3.5, sigmaY=1.5)
    assert cause(photo(180 + 18 * grain / grain.std(), 1)) is None


def test_nothing_is_marked_on_a_good_photo(cabinet):
    assert judge_image(photo(0.9 * cabinet)).unseen.mean() < 0.01


@pytest.mark.parametrize("level", [10, 300])
def test_a_lost_corner_is_marked_on_a_photo_that_is_accepted(cabinet, level):
    corner = (ROWS < 200) & (COLUMNS > 700)
    seen = judge_image(photo(np.where(corner, level, 0.9 * cabinet)))
    marked = cv2.resize(seen.unseen.view(np.uint8), (960, 720), interpolation=cv2.INTER_NEAREST) > 0
    assert seen.flaw is None
    assert (marked & corner).sum() > 0.85 * (marked | corner).sum()


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_images_are_judged_on_their_sensors_scale(cabinet, bits):
    deep = photo(cabinet).astype(np.uint16) << (bits - 8)
    assert judge_image(deep, bit_depth=bits).flaw is None
    assert judge_image(deep // 16, bit_depth=bits).flaw.cause == "dark"


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("quarter exposure", {"min_brightness": 15}),
        ("deep shadow", {"max_dark": 0.9, "max_black": 1}),
        ("defocus", {"max_blur_px": 4}),
        ("haze", {"max_haze": 1}),
        ("flare", {"max_glare": 1, "max_haze": 1}),
    ],
)
def test_each_limit_can_be_eased(cabinet, name, limits):
    assert cause(SPOILED[name][1](cabinet), **limits) is None


@pytest.mark.parametrize("sigma", [1, 3, 10])
def test_noise_is_measured_whatever_the_scene(cabinet, sigma):
    assert Survey.of(photo(0.8 * cabinet, sigma), None).noise == pytest.approx(sigma, rel=0.1, abs=0.2)


@pytest.mark.parametrize("noise", [0, 6])
@pytest.mark.parametrize("sigma", [1, 2, 3])
def test_the_blur_of_steps_is_measured_whatever_the_noise(sigma, noise):
    squares = np.where((ROWS // 61 + COLUMNS // 61) % 2, 220.0, 30.0)
    for edges in Survey.of(photo(blurred(squares, sigma), noise), None).edges:
        assert edges.blur_px == pytest.approx(sigma, rel=0.2)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.tuples(*[st.sampled_from([1, 2, 7, 47, 48, 161, 481, 1281, 3000])] * 2).filter(lambda shape: min(shape) < 500),
    st.integers(0, 255),
    st.sampled_from([0, 3, 80]),
    st.sampled_from([Quality(), Quality(min_brightness=0), Quality(min_brightness=255, max_dark=1, max_glare=0)]),
)
def test_any_image_gets_a_verdict(shape, level, noise, limits):
    with np.errstate(all="raise"):
        seen = judge_image(photo(np.full(shape, level), noise), limits)
    assert seen.unseen.dtype == bool
    assert seen.unseen.shape == seen.thumbnail.shape
    assert noise or seen.flaw is not None


def test_what_is_not_an_image_is_refused():
    with pytest.raises(InputError, match="uint8 or uint16"):
        judge_image(np.zeros((50, 50)))
