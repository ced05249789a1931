import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from detection.data import load_dataset
from detection.inference import predict
from stereo.formats.images import encode_image, read_image, write_image
from stereo.support.errors import InputError

BOX = (100, 60, 180, 120)


@pytest.fixture
def photos(tmp_path, paint):
    write_image(tmp_path / "in" / "a.png", paint((640, 512), green=[BOX]))
    write_image(tmp_path / "in" / "шкаф 2" / "a.PNG", paint((640, 512)))
    (tmp_path / "in" / "._a.png").write_bytes(b"litter")
    return tmp_path / "in"


def test_results_are_written_in_every_format_and_read_back_as_labels(tmp_path, photos, patch_detector):
    out = tmp_path / "out"
    assert predict(patch_detector(), photos, out, formats=["json", "coco", "yolo"], check_quality=False).counts == {
        "green": 1
    }
    size = {"width": 640, "height": 512}
    assert json.loads((out / "detections.json").read_text()) == {
        "version": 1,
        "classes": ["red", "green"],
        "images": [
            {"file": "a.png", **size, "detections": [{"label": "green", "score": 0.8, "xyxy": list(BOX)}]},
            {"file": "шкаф 2/a.PNG", **size, "detections": []},
        ],
        "failed": {},
    }
    for labels in ("coco.json", "labels"):
        dataset = load_dataset(out / labels, images=photos)
        (sample,) = [sample for sample in dataset.train + dataset.val if len(sample.xyxy)]
        assert (sample.path, dataset.class_names[sample.class_ids[0]]) == (photos / "a.png", "green")
        assert sample.xyxy[0] == pytest.approx(BOX, abs=0.01)
    drawn = read_image(out / "drawn" / "a.png.jpg")
    assert drawn[BOX[3], BOX[0] : BOX[2]].mean() > 50 > drawn[BOX[3] + 9, BOX[0] : BOX[2]].mean()


def test_a_video_gives_boxes_by_frame_and_a_drawn_copy(tmp_path, paint, patch_detector):
    writer = cv2.VideoWriter(str(tmp_path / "walk.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 256))
    for frame in range(5):
        writer.write(paint((320, 256), green=[(32 * frame, 64, 32 * frame + 48, 112)]))
    writer.release()
    found = predict(patch_detector(), tmp_path / "walk.avi", tmp_path / "out", formats=["yolo"])
    assert [(image.frame, image.time_s) for image in found.images] == [(n, pytest.approx(n / 10)) for n in range(5)]
    assert [image.seen.xyxy[0, 0] for image in found.images] == pytest.approx(np.arange(5) * 32, abs=1)
    assert (tmp_path / "out" / "labels" / "walk_frame000004.txt").read_text().startswith("1 ")
    drawn = cv2.VideoCapture(str(tmp_path / "out" / "drawn" / "walk.avi.mp4"))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (5, 10)


def test_a_damaged_file_is_listed_and_the_rest_go_on(photos, patch_detector):
    (photos / "0.jpg").write_bytes(b"\xff\xd8 cut short")
    found = predict(patch_detector(), photos)
    assert (len(found.images), list(found.failed)) == (2, ["0.jpg"])
    with pytest.raises(InputError, match="damaged"):
        predict(patch_detector(), photos / "0.jpg", photos / "out")
    assert not (photos / "out").exists()


def test_earlier_output_is_kept_unless_asked_and_is_never_taken_for_input(photos, patch_detector):
    predict(patch_detector(), photos, photos / "out")
    with pytest.raises(InputError, match="already exists"):
        predict(patch_detector(), photos, photos / "out")
    assert len(predict(patch_detector(), photos, photos / "out", overwrite=True).images) == 2


def test_two_images_never_share_a_label_file(photos, paint, patch_detector):
    write_image(photos / "a.jpg", paint((64, 64)))
    with pytest.raises(InputError, match="2 files are called a"):
        predict(patch_detector(), photos, photos / "out", formats=["yolo"])


def test_every_photo_is_read_or_named(photos, patch_detector):
    (photos / "b.jfif").write_bytes(encode_image(read_image(photos / "a.png"), ".jpg"))
    (photos / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (photos / "notes.txt").write_text("no photo")
    found = predict(patch_detector(), photos)
    assert (found.counts, list(found.failed)) == ({"green": 2}, ["phone.HEIC"])
    with pytest.raises(InputError, match="Convert it"):
        predict(patch_detector(), photos / "phone.HEIC")


def test_a_photo_that_is_too_poor_is_marked_and_keeps_its_boxes(tmp_path, patch_detector, caplog):
    fine = read_image(Path(__file__).parents[3] / "calibration_data" / "cabinets" / "left01.jpg")
    dark = fine // 16
    dark[60:120, 100:180, 1] = 255
    write_image(tmp_path / "dark.png", dark)
    write_image(tmp_path / "fine.jpg", fine)
    first, second = predict(patch_detector(), tmp_path).to_json()["images"]
    assert "too dark" in first["not_judged"]
    assert [found["xyxy"] for found in first["detections"]] == [list(BOX)]
    assert "not_judged" not in second
    assert "dark.png can't be judged" in caplog.text


@pytest.mark.parametrize("output", [".", "..", "шкаф 2"])
def test_the_input_is_never_replaced(photos, patch_detector, output):
    (photos / "labels").mkdir()
    (photos / "labels" / "a.txt").write_text("mine")
    with pytest.raises(InputError, match="never replaced"):
        predict(patch_detector(), photos, photos / output, formats=["yolo"], overwrite=True)
    assert (photos / "labels" / "a.txt").read_text() == "mine"
