import pickle
import subprocess
import sys
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import stereo
from detection import Detections, Inspector
from detection.inspection import Rules
from stereo.capture import Source


def test_findings_carry_class_score_and_place(faulty, estimator, oracle):
    result = Inspector(estimator, oracle)(faulty.frames, "cabinet 12")
    assert result.problem is None
    assert [finding.label for finding in result.findings] == ["condensation", "fouling", "loose_part"]
    for finding, defect in zip(result.findings, faulty.defects, strict=True):
        assert finding.position_in_rig_m == pytest.approx(faulty.scene.position_in_rig_m(defect), abs=0.004)
    assert str(result.findings[0]).startswith("cabinet 12, condensation, 0.")


def test_a_colour_model_has_only_its_boxes_matched(faulty, sound, estimator, oracle):
    depth = Inspector(estimator, lambda image: faulty.seen[0])(faulty.frames).depth
    assert 0 < depth.density < estimator(faulty.frames).density / 2
    assert Inspector(estimator, oracle)(sound.frames).depth is None


@pytest.mark.parametrize(("dtype", "gain"), [(np.uint8, 1), (np.uint16, 16)])
def test_a_colour_model_sees_grey_beyond_the_cameras_view(sound, estimator, dtype, gain):
    frames = {name: image.astype(dtype) * gain for name, image in sound.frames.items()}
    given = []
    Inspector(estimator, lambda image: given.append(image) or Detections.empty())(frames)
    rectified = estimator.rectify(frames)
    assert np.unique(given[0][~rectified.valid]).tolist() == [114 * gain]
    assert (given[0][rectified.valid] == rectified.image[rectified.valid]).all()


def test_a_stereo_model_gets_the_depth_map(faulty, estimator):
    def detector(depth):
        assert isinstance(depth, stereo.DepthMap)
        return faulty.seen

    detector.needs_depth = True
    assert len(Inspector(estimator, detector)(faulty.frames).findings) == 3


def test_any_callable_with_plain_lists_and_outlines_serves(faulty, estimator):
    x1, y1, x2, y2 = faulty.seen.xyxy[1].tolist()
    triangle = [(x1, y1), (x2, y1), (x1, y2)]
    seen = SimpleNamespace(xyxy=[[x1, y1, x2, y2]], scores=[0.7], class_names=["rust"], outlines=[triangle])
    [finding] = Inspector(estimator, lambda image: seen)(faulty.frames).findings
    assert (finding.label, finding.score) == ("rust", 0.7)
    assert finding.area_m2 == pytest.approx(np.prod(faulty.defects[1].size_m) / 2, rel=0.15)


@pytest.mark.parametrize("answer", [None, Detections([[0, 0, np.nan, 9]], [1], [0], ["crack"])], ids=["none", "nan"])
def test_a_broken_detector_is_an_error_and_not_an_all_clear(faulty, estimator, answer):
    with pytest.raises(stereo.InputError, match="The detector returned"):
        list(Inspector(estimator, lambda image: answer).stream([faulty.frames]))


def test_rules_filter_by_score_and_size_and_set_equipment_apart(faulty, estimator):
    seen = Detections(faulty.seen.xyxy[[0, 1, 2, 2]], [0.4, 0.9, 0.9, 0.7], [0] * 4, ["a", "b", "meter", "c"])
    classes = {
        "a": {"min_score": 0.5},
        "b": {"min_size": "20cm"},
        "meter": {"equipment": True},
        "c": {"severity": "minor", "min_score": 0.7},
    }
    result = Inspector(estimator, lambda image: seen, Rules(classes=classes))(faulty.frames)
    assert [(finding.label, finding.severity) for finding in result.findings] == [("c", "minor")]
    assert [(finding.label, finding.severity) for finding in result.equipment] == [("meter", None)]


def test_an_unmeasurable_defect_is_still_reported(faulty, estimator):
    unseen_by_right = Detections([[4, 200, 20, 216]], [0.9], [0], ["crack"])
    rules = Rules(default={"min_size": "1m"})
    [finding] = Inspector(estimator, lambda image: unseen_by_right, rules)(faulty.frames).findings
    assert (finding.method, finding.position_in_rig_m) == ("unmeasurable", None)


def test_a_spoiled_frame_never_reaches_the_detector(sound, estimator, darkened):
    result = Inspector(estimator, lambda image: pytest.fail("detected"))(darkened(sound.frames))
    assert (result.problem.cause, result.findings) == ("dark", ())


def test_depth_is_measured_once_for_all_who_need_it(wall, wall_estimator, boxes):
    given = []

    def detector(depth):
        given.append(depth)
        return boxes(("dent", [200, 200, 240, 240]))

    detector.needs_depth = True
    inspector = Inspector(wall_estimator, [detector, detector])
    result = inspector(wall().seen_from())
    assert given[0] is given[1] is result.depth is inspector.whole_depth(result)
    with pytest.raises(stereo.InputError, match="Give a rig"):
        Inspector(None, detector)


def test_an_inspector_pickles_after_use(wall, wall_estimator, told, boxes):
    frames, rules = wall().tagged(12, 120).seen_from(), Rules(tags={"assets": {12: "12"}})
    inspector = Inspector(wall_estimator, told(boxes(("dent", [200, 200, 240, 240]))), rules)
    [finding] = inspector(frames).findings
    [again] = pickle.loads(pickle.dumps(inspector))(frames).findings
    assert (again.id, again.asset) == (finding.id, "12")
    assert again.position_in_asset_m == pytest.approx([0.2, 0.2, 0], abs=0.004)


def test_a_source_may_refill_its_arrays(wall):
    row = wall()
    photos = [row.seen_from(50 * stop)["left"] for stop in range(8)]

    def refilled():
        buffer = np.empty_like(photos[0])
        for photo in photos:
            buffer[:] = photo
            yield {"camera": buffer}

    results = list(Inspector(None, lambda image: Detections.empty()).stream(refilled()))
    assert all((result.image == photo).all() for result, photo in zip(results, photos, strict=True))


def test_an_absent_doubled_or_frozen_camera_is_dead(sound, estimator, oracle, again):
    left = sound.frames["left"]
    frozen = again(sound.frames) | {"left": left}
    sets = [sound.frames, {"left": left}, {"left": left, "right": left}, frozen, again(sound.frames)]
    causes = [result.problem and result.problem.cause for result in Inspector(estimator, oracle).stream(sets)]
    assert causes == [None, "dead camera", "dead camera", "dead camera", None]


def test_twelve_bit_grey_frames_give_the_same_places(faulty, estimator):
    deep = {
        name: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.uint16) * 16 for name, image in faulty.frames.items()
    }
    inspector = Inspector(estimator, lambda image: faulty.seen)
    distances = [[finding.distance_m for finding in inspector(frames).findings] for frames in (deep, faulty.frames)]
    assert distances[0] == pytest.approx(distances[1], abs=0.002)


def test_a_recorded_source_loses_nothing_and_is_read_while_the_detector_works(sound, estimator):
    read_ahead = threading.Event()

    def source():
        for number in range(8):
            if number == 2:
                read_ahead.set()
            yield sound.frames

    def detector(image):
        assert read_ahead.wait(30)
        return Detections.empty()

    inspector = Inspector(estimator, detector)
    assert [result.key for result in inspector.stream(source())] == list("01234567")
    assert inspector.frames_dropped == 0


def test_a_live_source_drops_old_frames_and_counts_them(sound, estimator):
    all_sent = threading.Event()

    class Burst(Source):
        names, live = ("left", "right"), True

        def __iter__(self):
            yield from (stereo.FrameSet(sound.frames, key=str(number)) for number in range(50))
            all_sent.set()

    inspector = Inspector(estimator, lambda image: all_sent.wait(30) and Detections.empty())
    keys = [result.key for result in inspector.stream(Burst())]
    assert keys[-1] == "49"
    assert len(keys) <= 5
    assert len(keys) + inspector.frames_dropped == 50


def test_inspecting_needs_no_torch_broker_or_cluster():
    probe = "import sys, detection.inspection.archive; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"torch", "paho", "ray", "open3d", "pypylon"} & set(loaded)
