"""The fields and habits of each labelling tool that change what a label means."""

import base64
import io
import json
import math
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest

from detection.data import load_dataset
from stereo.support.errors import InputError

BOX = [20, 10, 60, 50]
ROW = "0 0.2 0.3 0.2 0.4"
PERCENT = {"x": 10, "y": 10, "width": 20, "height": 40}
SIZED = {"original_width": 200, "original_height": 100}


def boxes(dataset):
    return {
        sample.path.name: [
            (dataset.class_names[class_id], pytest.approx(box, abs=0.01))
            for class_id, box in zip(sample.class_ids, sample.xyxy.tolist(), strict=True)
        ]
        for samples in dataset.splits.values()
        for sample in samples
    }


@pytest.fixture
def read(lay_out):
    """Loads one image with a label file of this content."""

    def load(content, name="a.png.json", image="a.png", **others):
        content = json.dumps(content) if isinstance(content, list) else content
        return load_dataset(lay_out({f"val/{image}": None, f"val/{name}": content} | others))

    return load


def coco(name="a.png", **entry):
    images = [{"id": 1, "file_name": name, "width": None, "height": None}]
    found = [{"image_id": 1, "category_id": 0, "bbox": [20, 10, 40, 40]} | entry]
    return {"images": images, "categories": [{"id": 0, "name": "dent"}], "annotations": found}


def voc(body, head=""):
    return f"<annotation>{head}<object><name>dent</name>{body}</object></annotation>"


def bndbox(x1, y1, x2, y2):
    return f"<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>"


def labelme(*shapes):
    return {"imagePath": "a.png", "shapes": [{"label": "dent", "shape_type": "rectangle"} | each for each in shapes]}


def supervisely(kind, **fields):
    found = [{"classTitle": "dent", "geometryType": kind} | fields]
    return {"size": {"width": 200, "height": 100}, "tags": [], "objects": found}


def bitmap(wrap):
    encoded = io.BytesIO()
    PIL.Image.new("1", (40, 40), 1).save(encoded, "png")
    return {"origin": [20, 10], "data": base64.b64encode(wrap(encoded.getvalue())).decode()}


def region(value=PERCENT, kind="rectanglelabels", **fields):
    return {"type": kind, "from_name": "label", "to_name": "image", "value": {kind: ["dent"]} | value} | SIZED | fields


def task(*results, image="/data/upload/3/0a1b2c3d-a.png", **fields):
    return {"id": 7, "data": {"image": image}, "annotations": [{"result": results}]} | fields


def brush():
    """The run-length code of an RGBA image that is painted in `BOX`, with runs and with single values."""
    pixels = np.zeros((100, 200, 4), np.uint8)
    pixels[10:50, 20:60] = 255
    values = pixels.ravel()
    bits = f"{len(values):032b}{7:05b}" + f"{15:04b}" * 4
    for run in np.split(values, np.flatnonzero(np.diff(values)) + 1):
        bits += f"100{len(run) - 3:016b}{run[0]:08b}" + f"000{1:016b}" + f"{run[0]:08b}" * 2
    return {"format": "rle", "rle": np.packbits([int(bit) for bit in bits]).tolist()}


@pytest.mark.parametrize(
    "content",
    [
        coco(),
        coco(bbox=BOX, bbox_mode=0),
        coco(bbox=[0, 0, 0, 0], segmentation=[[20, 10, 60, 10, 60, 50]]),
        coco(segmentation={"counts": [1], "size": [100, 200]}, attributes={"rotation": 30}, iscrowd=1),
        labelme({"points": [[20, 10], [59, 49]], "shape_type": "mask"}),
        labelme({"points": [[20, 10], [30, 20]], "group_id": 0}, {"points": [[50, 40], [60, 50]], "group_id": 0}),
        labelme({"points": [[20, 10], [60, 50]]}, {"points": [[0, 0], [9, 9]], "label": "__ignore__"}),
        labelme({"points": [[20, 10], [60, 50]]}, {"points": [[0, 0], [9, 9]], "label": "_background_"}),
        supervisely("rectangle", points={"exterior": [[20, 10], [59, 49]], "interior": []}),
        supervisely("polygon", points={"exterior": [[20, 10], [59, 20], [30, 49]]}),
        supervisely("bitmap", bitmap=bitmap(zlib.compress)),
        supervisely("alpha_mask", bitmap=bitmap(bytes)),
        [task(region())],
        [task(region(image_rotation=90))],
        [task(region(original_width=None, original_height=None))],
        [task(region({"points": [[10, 10], [30, 20], [20, 50]]}, "polygonlabels"))],
        [task(region({"x": 20, "y": 30, "radiusX": 10, "radiusY": 20, "rotation": 30}, "ellipselabels"))],
        [task(region(brush(), "brushlabels"))],
        [task(region(), region({"x": 1, "y": 1, "width": 0.5}, "keypointlabels"), {"type": "relation"})],
        [task(region(id="r", kind="rectangle") | {"value": PERCENT}, region(id="r", kind="labels"))],
        [task(region(id="r"), region(id="r", kind="choices"))],
        [task(region(from_name="dent") | {"type": "rectangle", "value": PERCENT})],
        [task(region(), predictions=[{"result": [region(PERCENT | {"x": 50})]}])],
        task(region()),
        {"result": [region()], "task": {"data": {"image": "s3://bucket/a.png"}}},
        [{"image": "a.png", "annotator": 1, "annotation_id": 2, "label": [region()["value"] | SIZED]}],
        [{"image": "a.png", "annotator": 1, "annotation_id": 2, "r": [PERCENT], "l": [PERCENT | {"labels": ["dent"]}]}],
    ],
)
def test_each_way_of_writing_a_box_gives_that_box(read, content):
    dataset = read(content)
    assert (boxes(dataset), dataset.class_names) == ({"a.png": [("dent", BOX)]}, ("dent",))


@pytest.mark.parametrize("degrees", [0, 20, 90, 135, 341.5])
def test_a_turned_box_is_bounded_as_opencv_bounds_it(read, degrees):
    corners = cv2.boxPoints(((100, 50), (60, 20), degrees))
    expected, angle = [*corners.min(axis=0), *corners.max(axis=0)], math.radians(degrees)
    x, y = corners[1].tolist()  # The one that was at the top left.
    attribute = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    for content in (
        coco(bbox=[70, 40, 60, 20], segmentation=[], attributes={"occluded": False, "rotation": degrees}),
        supervisely("oriented_bbox", points=[[70, 40], [129, 59]], angle=angle),
        [task(region({"x": x / 2, "y": y, "width": 30, "height": 20, "rotation": degrees}))],
        voc(bndbox(70, 40, 130, 60) + attribute),
        voc(f"<robndbox><cx>100</cx><cy>50</cy><w>60</w><h>20</h><angle>{angle}</angle></robndbox>"),
    ):
        dataset = read(content, "a.xml" if isinstance(content, str) else "a.json")
        assert boxes(dataset) == {"a.png": [("dent", expected)]}
        dataset.val[0].path.with_suffix(".json").unlink(missing_ok=True)


@pytest.mark.parametrize(
    ("content", "field"),
    [
        (coco(bbox_mode=4), "bbox_mode"),
        (coco(attributes={"rotation": "left"}), r"attributes\.rotation"),
        ([task(region(from_name=None))], r"task 7, .*from_name"),
        (labelme({"points": [[1, 1], [9, 9]], "shape_type": "ellipse"}), "shape_type"),
        (supervisely("cuboid_2d"), "geometryType"),
        (supervisely("bitmap", bitmap={"origin": [0, 0], "data": "AAAA"}), r"objects\[0\]"),
        (supervisely("point") | {"figures": []}, "figures"),
        ([task(region(item_index=1))], "item_index"),
        ([task(region(PERCENT | {"rotation": 5}, original_width=None))], "original_width"),
        ([task(region({"imageDataURL": ""}, "bitmasklabels"))], "task 7, region 1 .*bitmasklabels"),
        ([task(region(PERCENT | {"rectanglelabels": []}))], "no class name"),
        ([task(region(to_name="x"), data={"left": "a.png", "right": "b.png"})], "left, right"),
    ],
)
def test_a_field_that_cannot_be_followed_is_named(read, content, field):
    with pytest.raises(InputError, match=field):
        read(content)


@pytest.mark.parametrize(("shape", "points"), [("[2, 2]", "0.9 0.9 0.8 0.8"), ("[2, 3]", "0.9 0.9 2 0 0 0")])
def test_a_pose_row_gives_its_box(read, shape, points):
    described = {"data.yaml": f"names: [dent]\nkpt_shape: {shape}"}
    assert boxes(read(f"{ROW} {points}", "a.txt", **described)) == {"a.png": [("dent", BOX)]}
    with pytest.raises(InputError, match=r"line 1 .*kpt_shape"):
        read(f"{ROW} 0.9 0.9", "a.txt", **described)


def test_pose_rows_without_their_shape_are_refused(read):
    with pytest.raises(InputError, match="kpt_shape"):
        read(f"{ROW} 0.9 0.9 2 0.8 0.8 1", "a.txt", **{"classes.txt": "dent"})


def test_label_studio_uses_one_finished_annotation_of_a_task(read):
    moved = [region(PERCENT | {"x": 50})]
    works = [
        {"result": [region()], "updated_at": "2024-02-01"},
        {"result": moved, "updated_at": "2024-01-01"},
        {"result": moved, "updated_at": "2024-03-01", "was_cancelled": True},
    ]
    tasks = [task(annotations=works), task(image="clean.png"), task(image="waiting.png", annotations=[])]
    dataset = read(tasks, "export.json", **{"val/clean.png": None, "val/waiting.png": None})
    assert boxes(dataset) == {"a.png": [("dent", BOX)], "clean.png": []}
    assert len(dataset.repairs) == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("door%20(1).txt", ROW),
        ("0a1b2c3d-door_1.txt", ROW),
        ("0a1b2c3d__door%20%281%29.txt", ROW),
        ("result.json", coco("..\\..\\media\\upload\\4\\12345678-door_1.png")),
        ("export.json", [task(region(), image="/data/local-files/?d=day%201/door%20%281%29.png")]),
        ("export.json", [task(region(), image="https://host/door%20(1).png?signature=a.b")]),
    ],
)
def test_a_name_that_label_studio_changed_finds_its_image(read, name, content):
    assert boxes(read(content, name, "door (1).png", **{"classes.txt": "dent"})) == {"door (1).png": [("dent", BOX)]}


def test_a_changed_name_never_adds_to_another_label(read):
    dataset = read(ROW, "a.txt", **{"classes.txt": "dent", "val/20240131-a.txt": "0 0.5 0.5 0.1 0.1"})
    assert boxes(dataset) == {"a.png": [("dent", BOX)]}
    with pytest.raises(InputError, match=r"could be 0a1b2c3d-a\.txt"):
        read(ROW, "0a1b2c3d-a.txt")


def test_a_supervisely_project_gives_its_classes_and_splits(lay_out):
    meta = {"classes": [{"title": name, "shape": shape} for name, shape in [("rust", "any"), ("pin", "point")]]}
    labels = supervisely("rectangle", points={"exterior": [[20, 10], [59, 49]]})
    files = {f"{name}/img/a.png": None for name in ("may", "june")} | {"meta.json": meta, "may/ann/a.png.json": labels}
    dataset = load_dataset(lay_out(files | {"june/ann/a.png.json": labels | {"tags": [{"name": "val"}]}}))
    assert dataset.class_names == ("rust", "dent")
    assert [sample.path.parts[-3] for sample in dataset.train + dataset.val] == ["may", "june"]


def test_an_image_whose_objects_cvat_wrote_as_masks_is_not_clean(read):
    head = "<source><annotation>Unknown</annotation></source><segmented>1</segmented>"
    dataset = read(
        voc(bndbox(*BOX), head), "a.xml", **{"val/b.png": None, "val/b.xml": f"<annotation>{head}</annotation>"}
    )
    assert boxes(dataset) == {"a.png": [("dent", BOX)]}
    assert [len(places) for kind, places in dataset.repairs.items() if "<segmented>" in kind] == [2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("output/metrics.json", '{"loss": 1}\n{"loss": 0.5}\n'),
        ("output/graph.json", {"shapes": [[1, 3, 640, 640]]}),
        ("output/log.xml", "<event/>\n<event/>"),
        ("val/a.png.json", {"exposure": 3}),
        ("captions/a.txt", "A door with 2 dents, at 11 kV."),
        ("val/b.png", b""),
    ],
)
def test_a_harmless_file_is_named_and_left_out(read, name, content):
    others = {"classes.txt": "dent", "args.yaml": "filenames: [é".encode("latin-1"), name: content}
    dataset = read(ROW, "a.txt", **others)
    assert boxes(dataset) == {"a.png": [("dent", BOX)]}
    ((place,),) = dataset.repairs.values()
    assert place.endswith(name)


def test_a_label_file_that_is_cut_short_is_not_harmless(read):
    with pytest.raises(InputError, match=r"more\.json is not valid JSON"):
        read(coco(), "labels.json", **{"more.json": json.dumps(coco())[:50]})


def test_a_jpeg_without_its_end_marker_is_read_and_compared(lay_out, photo):
    files = {f"{seed}.jpg": cv2.imencode(".jpg", photo(seed))[1].tobytes()[:-2] for seed in range(3)}
    dataset = load_dataset(lay_out(files | {"classes.txt": "dent"} | {f"{seed}.txt": ROW for seed in range(3)}))
    assert [sample.read().shape for sample in dataset.train + dataset.val] == [(100, 200, 3)] * 3
