import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

from detection.inspection import Rules, quality
from detection.inspection.quality import Checker, FreezeWatch, Quality, same_view
from stereo import Pose, Rig
from stereo.capture import FrameSet
from stereo.depth import Rectifier


@pytest.fixture(scope="module")
def look(estimator):
    def look(images, rectify=estimator.rectify, **options):
        frames = FrameSet(images, **options)
        return pickle.loads(pickle.dumps(Checker(Quality())))(frames, rectify(frames))

    return look


def test_a_sound_pair_passes_and_gives_its_distance(look, sound):
    sight = look(sound.frames)
    assert (sight.fault, sight.image) == (None, None)
    assert sight.distance_m == pytest.approx(0.7, rel=0.1)


@pytest.mark.parametrize("camera", ["left", "right"])
def test_the_spoiled_camera_is_named_and_shown(look, sound, camera):
    dark = sound.frames[camera] // 6
    sight = look(sound.frames | {camera: dark})
    assert sight.fault.cause == "dark"
    assert repr(camera) in sight.fault.reason
    assert np.array_equal(sight.image, dark)


def test_a_cover_that_looks_like_a_wall_is_told_by_the_other_camera(look, sound):
    covered = sound.frames["right"].copy()
    covered[:200] = 130
    assert Checker(Quality())(FrameSet({"right": covered}), None).fault is None
    fault = look(sound.frames | {"right": covered}).fault
    assert fault.cause == "covered"
    assert fault.reason.startswith("Camera 'right'")


def test_one_image_given_twice_is_a_dead_camera(look, sound):
    assert look(dict.fromkeys(sound.frames, sound.frames["left"])).fault.cause == "dead camera"


def test_a_misfit_rig_is_named_for_what_it_is(look, sound):
    left, right = sound.frames.values()
    assert look({"left": right, "right": left}).fault.cause == "swapped cameras"
    assert look({"left": left, "right": np.roll(right, 4, axis=0)}).fault.cause == "drift"
    assert look({"left": left, "right": right[::-1].copy()}).fault.cause == "rig mismatch"


def test_cameras_that_show_different_scenes_are_refused(look, sound, faulty):
    assert look({"left": sound.frames["left"], "right": faulty.frames["right"]}).fault.cause == "drift"


def test_a_dark_deep_frame_is_dark_whatever_its_brightest_pixel(look, sound):
    deep = {name: image.astype(np.uint16) * 16 for name, image in sound.frames.items()}
    assert look(deep, bit_depth=12).fault is None
    sight = look({name: image // 16 for name, image in deep.items()}, bit_depth=12)
    assert sight.fault.cause == "dark"
    assert sight.image.dtype == np.uint8


def test_the_mask_lies_over_the_rectified_image(look, sound, estimator):
    # Rolling the reference camera makes rectification turn its image.
    rig = estimator.rig
    rolled = Pose.from_rotation_vector([0, 0, 0.3]) @ rig["left"].camera_from_rig
    rectify = Rectifier(Rig({**rig, "left": replace(rig["left"], camera_from_rig=rolled)}))
    left = cv2.circle(np.minimum(sound.frames["left"], 254), (440, 110), 45, (255, 255, 255), -1)
    frames = sound.frames | {"left": left}
    sight, burnt = look(frames, rectify), rectify(frames).image[..., 1] == 255
    marked = cv2.resize(sight.unseen.view(np.uint8), burnt.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    assert (marked & burnt).sum() > 0.75 * (marked | burnt).sum()
    assert sight.unseen_share == pytest.approx(np.pi * 45**2 / left[..., 0].size, rel=0.2)


def causes(watch, sights, monkeypatch, every_s):
    for number, sight in enumerate(sights):
        monkeypatch.setattr(quality, "monotonic", lambda number=number: number * every_s)
        yield (fault := watch(sight)) and fault.cause


@pytest.mark.parametrize("live", [False, True])
def test_one_frozen_camera_is_dead(look, sound, again, monkeypatch, live):
    sets = [sound.frames, again(sound.frames) | {"left": sound.frames["left"]}, again(sound.frames)]
    assert list(causes(FreezeWatch(live), map(look, sets), monkeypatch, 0.1)) == [None, "dead camera", None]


@pytest.mark.parametrize(("live", "third"), [(False, None), (True, "dead camera")])
def test_a_live_rig_may_repeat_itself_only_for_a_moment(look, sound, again, monkeypatch, live, third):
    sights = [look(sound.frames)] * 3 + [look(again(sound.frames))]
    assert list(causes(FreezeWatch(live), sights, monkeypatch, 0.6)) == [None, None, third, None]


def test_a_still_rig_gives_the_same_view(look, faulty, faulty_after_move, again):
    first = look(faulty.frames).thumbnail
    assert same_view(first, look(again(faulty.frames)).thumbnail)
    assert not same_view(first, look(faulty_after_move.frames).thumbnail)


def test_the_quality_table_of_a_first_release_rules_file_loads(tmp_path):
    table = {"min_brightness": 30, "max_glare": 0.4, "max_blur_px": 3, "max_black": 0.8, "max_covered": 0.3}
    (tmp_path / "rules.toml").write_text("[quality]\n" + "".join(f"{key} = {value}\n" for key, value in table.items()))
    assert Rules.load(tmp_path / "rules.toml").quality.model_dump(exclude_unset=True) == table
