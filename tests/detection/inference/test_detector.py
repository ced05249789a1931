import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detection.boxes import box_iou
from detection.data.preprocessing import resize
from detection.inference.decoding import SAME_OBJECT_IOU, decode
from stereo.support.errors import InputError


@given(st.integers(0, 1000))
def test_decoding_agrees_with_suppression_one_box_at_a_time(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(-20, 20, (60, 2))
    xyxy = np.hstack([corners, corners + random.uniform(20, 40, (60, 2))]).astype(np.float32)
    scores, thresholds = random.random((2, 60), np.float32), [0.3, 0.6]
    overlap, kept = box_iou(xyxy, xyxy), []
    for class_id, box in sorted(zip(scores.argmax(axis=0), range(60), strict=True), key=lambda place: -scores[place]):
        rivals = [other for other_class, other in kept if other_class == class_id]
        if scores[class_id, box] >= thresholds[class_id] and (overlap[box, rivals] <= SAME_OBJECT_IOU).all():
            kept.append((class_id, box))
    seen, _ = decode(xyxy.T, scores, "ab", thresholds)
    assert seen.xyxy.tolist() == [xyxy[box].tolist() for _, box in kept]
    assert seen.class_names == tuple("ab"[class_id] for class_id, _ in kept)


@pytest.mark.parametrize("size", [(1920, 1080), (1080, 1920), (640, 512), (101, 67)])
def test_boxes_come_back_in_the_images_own_pixels(patch_detector, paint, size):
    box = (np.array([0.6, 0.5, 1.0, 0.8]) * np.tile(size, 2)).astype(int)
    detector = patch_detector()
    seen = detector(paint(size, green=[box]), tile=False)
    assert seen.class_names == ("green",)
    assert seen.xyxy[0] == pytest.approx(box, abs=0.7 / detector.pass_scale(size))


def test_a_model_trained_on_crops_never_enlarges_an_image(patch_detector):
    assert patch_detector(cropped=True).pass_scale((100, 100)) == 0.5
    assert patch_detector().pass_scale((100, 100)) == 2.56


def test_each_class_has_its_threshold_until_min_score_replaces_them(patch_detector, paint):
    detector = patch_detector(thresholds=(0.9, 0.5))
    image = paint((640, 512), red=[(10, 10, 40, 40)], green=[(100, 10, 140, 40)])
    assert detector(image).class_names == ("green",)
    assert sorted(detector(image, min_score=0.001).class_names) == ["green", "red"]
    assert len(detector(image, min_score=0.85)) == 0


@pytest.mark.parametrize(("trained", "given", "level"), [(12, None, 50), (12, 10, 199), (None, None, 199)])
def test_deep_grey_images_are_scaled_by_the_declared_depth(patch_detector, trained, given, level):
    fed = []

    def run(image):
        fed.append(image)
        return np.empty((4, 0), np.float32), np.empty((2, 0), np.float32)

    patch_detector(run, bit_depth=trained)(np.full((256, 640), 800, np.uint16), bit_depth=given)
    assert (fed[0][:128] == level).all()
    assert (fed[0][128:] == 114).all()


@pytest.mark.parametrize(
    ("card", "image", "message"),
    [
        ({}, np.zeros((9, 9, 4), np.uint8), "takes grey or RGB images, but the image has 4 channels"),
        ({}, np.zeros((9, 9, 8), np.uint8), "has 8 channels"),
        ({}, np.zeros((9, 9, 3)), "uint8 or uint16"),
        ({}, np.zeros((0, 9, 3), np.uint8), "uint8 or uint16"),
        ({}, "photo.jpg", "not str"),
        ({"bit_depth": 12}, np.full((9, 9), 60000, np.uint16), "fills 16 bits, but 12 are expected"),
        ({"channels": 8}, np.zeros((9, 9, 3), np.uint8), "given no depth"),
        ({"channels": 8}, np.zeros((9, 9, 4), np.uint8), "takes 8 channels"),
    ],
)
def test_unfit_input_is_refused(patch_detector, card, image, message):
    with pytest.raises(InputError, match=message):
        patch_detector(**card)(image)


@pytest.mark.parametrize("channels", [3, 8])
@pytest.mark.parametrize("column", range(40, 48))
def test_shrinking_keeps_a_thin_line_wherever_it_lies(channels, column):
    image = np.zeros((96, 96, channels), np.uint8)
    image[:, column] = 240
    assert resize(image, (12, 12))[0, :, -1].sum() == 30
