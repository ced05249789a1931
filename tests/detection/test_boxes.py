import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detection import Detections
from detection.boxes import box_iou
from stereo.geometry.arrays import centres_to_edges, edges_to_centres

corner = st.integers(0, 12)
boxes = st.tuples(corner, corner, corner, corner).map(lambda box: [*box[:2], box[0] + box[2], box[1] + box[3]])


@given(boxes, boxes)
def test_iou_is_the_share_of_covered_pixels_that_both_cover(first, second):
    masks = np.zeros((2, 24, 24), bool)
    for mask, (x1, y1, x2, y2) in zip(masks, (first, second), strict=True):
        mask[y1:y2, x1:x2] = True
    expected = masks.all(axis=0).sum() / max(1, masks.any(axis=0).sum())
    assert box_iou(np.array([first], float), np.array([second], float))[0, 0] == pytest.approx(expected)


def test_the_first_pixel_spans_zero_to_one_and_has_its_centre_at_zero():
    assert edges_to_centres([0, 1]).mean() == 0
    assert centres_to_edges(0) == 0.5


@pytest.mark.parametrize("index", [1, -1, slice(1, None), [1], np.array([False, True])])
def test_detections_are_indexed_like_an_array(index):
    seen = Detections([[0, 0, 1, 1], [2, 2, 4, 4]], [0.9, 0.4], [3, 0], ["dent", "crack"])[index]
    assert (seen.xyxy.tolist(), seen.class_ids.tolist(), seen.class_names) == ([[2, 2, 4, 4]], [0], ("crack",))


def test_detections_need_one_entry_a_box():
    with pytest.raises(ValueError, match="one entry a box"):
        Detections([[0, 0, 1, 1]], [0.9], [0], ["dent", "crack"])
