import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from detection.data import load_dataset
from stereo.support.errors import InputError

BOX = [20, 10, 60, 50]
ROW = "1 0.2 0.3 0.2 0.4"
YOLO = {"classes.txt": "crack\ndent\n", "val/a.png": None}


def voc(*boxes, size=(200, 100), label="dent", filename="a"):
    objects = "".join(
        f"\n<object><name>{label}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        "</bndbox></object>"
        for x1, y1, x2, y2 in boxes
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation><filename>{filename}</filename>{sides}{objects}</annotation>"


def coco(**entry):
    return {
        "images": [{"id": 5, "file_name": "C:\\photos\\a.png", "width": 200, "height": 100}],
        "categories": [{"id": 0, "name": "faults"}, {"id": 7, "name": "dent", "supercategory": "faults"}],
        "annotations": [{"image_id": 5, "category_id": 7} | entry],
    }


def cvat(shape):
    return f'<annotations><image name="a.png" width="200" height="100">\n{shape}</image></annotations>'


def labelme(kind, points):
    return {"imagePath": "..\\a.png", "shapes": [{"label": "dent", "points": points, "shape_type": kind}]}


def objects(dataset):
    return {
        sample.path.stem: [
            (dataset.class_names[class_id], box)
            for class_id, box in zip(sample.class_ids, sample.xyxy.round(2).tolist(), strict=True)
        ]
        for samples in dataset.splits.values()
        for sample in samples
    }


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", ROW),
        ("a.txt", "1 0.1 0.1 0.3 0.2 0.2 0.5"),
        ("A.TXT", "\ufeff\r\n 1.0\t0,2  0,3 0,2 0,4 \r\n\r\n"),
        ("a.txt", "1,0.2,0.3,0.2,0.4"),
        ("a.txt", "1;0,2;0,3;0,2;0,4"),
        ("a.txt", "# class x y w h\n1, 2e-1, .3, 0.2, 0.4"),
        ("a.xml", voc(BOX)),
        ("a.png.xml", voc(BOX, size=(0, 0), filename="")),
        ("renamed.xml", voc(["20,0", 10.0, " 60 ", 50], label=" dent ")),
        ("labels.json", coco(bbox=[20, 10, 40, 40])),
        ("labels.json", coco(segmentation=[[20, 10, 30, 20, 25, 30], [60, 50, 50, 50, 50, 40]])),
        ("labels.json", coco(bbox=[20, 10, 40, 40], iscrowd=1, attributes={})),
        ("labels.xml", cvat('<box label="dent" xtl="20" ytl="10" xbr="60" ybr="50"/><tag label="night"/>')),
        ("labels.xml", cvat('<polyline label="dent" points="20,50;60,10"/>')),
        ("labels.xml", cvat('<ellipse label="dent" cx="40" cy="30" rx="20" ry="20" rotation="30"/>')),
        ("labels.xml", cvat('<box label="dent" xtl="25.858" ytl="15.858" xbr="54.142" ybr="44.142" rotation="45"/>')),
        ("a.json", labelme("rectangle", [[60, 50], [20, 10]])),
        ("a.json", labelme("circle", [[40, 30], [52, 46]])),
    ],
)
def test_every_format_gives_the_same_box(lay_out, name, content):
    litter = {"val/._a.png": b"\0", "__MACOSX/a.xml": b"\0", "val/Thumbs.db": b"\0", "README.txt": "Photos of 2024"}
    dataset = load_dataset(lay_out(YOLO | litter | {f"val/{name}": content}))
    assert objects(dataset) == {"a": [("dent", BOX)]}
    assert "faults" not in dataset.class_names


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", f"{ROW}\n1 40 30 40 40", r"a\.txt, line 2: 40 looks like pixels"),
        ("a.txt", "2 0.2 0.3 0.2 0.4", r"line 1: class 2 is not one of the 2"),
        ("a.txt", "1 0.2 0.3 0.2", r"line 1: .* is not 'class"),
        ("a.txt", "1 0.2 0.3 0.2 0.4 0.9", r"line 1: .* is not 'class"),
        ("a.txt", "1 0.2 nan 0.2 0.4", r"line 1: .* undefined"),
        ("a.txt", "1 0.2 0.3 -0.2 0.4", r"line 1: .* negative"),
        ("a.txt", "1 1.2 0.3 0.2 0.4", r"line 1: the box reaches 60 px outside"),
        ("a.txt", ROW.encode("utf-16"), r"a\.txt is not UTF-8"),
        ("a.txt", "", "hold no object"),
        ("a.xml", voc(BOX, ["", 1, 2, 3]), r"a\.xml, line 3"),
        ("a.xml", voc(BOX)[:-5], r"a\.xml is not valid XML"),
        ("a.xml", voc(BOX, size=(400, 200)), r"drawn on an image of \(400, 200\)"),
        ("a.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("a.json", coco(bbox=[1, 2, 3]), r"annotations\[0\] has neither"),
        ("a.json", coco(bbox=[1, 2, 3, 4], category_id=9), r"annotations\[0\]: no image or category"),
        ("a.json", labelme("polygon", [[1]]), r"shapes\[0\]\.points\[0\]"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("notes.md", "", "no image with a .* label"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_label_names_its_file_and_place(lay_out, name, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(lay_out(YOLO | {f"val/{name}": content}))


def test_the_faults_of_all_files_come_in_one_error(lay_out):
    files = {"val/a.txt": "9 0.5 0.5 0.1 0.1", "val/b.png": b"not a picture", "val/b.txt": ROW}
    with pytest.raises(InputError, match=r"(?s)2 files have faults.*a\.txt, line 1.*b\.png is damaged"):
        load_dataset(lay_out(YOLO | files))


def test_small_faults_are_repaired_and_counted(lay_out):
    rows = f"0 0.93 0.5 0.2 0.2\n0 0.049 0.5 0.1 0.2\n{ROW}\n{ROW}\n0 0.5 0.5 0 0.1"
    others = {"val/empty.png": None, "val/empty.txt": "", "val/missing.png": None, "val/orphan.txt": ROW}
    dataset = load_dataset(lay_out(YOLO | others | {"val/a.txt": rows, "unsorted/new.png": None}))
    kept = [("crack", [166, 40, 200, 60]), ("crack", [0, 40, pytest.approx(19.8), 60]), ("dent", BOX)]
    assert objects(dataset) == {"a": kept, "empty": [], "missing": []}
    assert {kind: [place[-6:] for place in places] for kind, places in dataset.repairs.items()} == {
        "box clipped to the image": ["line 1", "line 2"],
        "repeated box left out": ["line 4"],
        "box without area left out": ["line 5"],
        "label without an image left out": ["an.txt"],
        "image without a label file taken as clean": ["ng.png"],
        "image that nobody labelled left out": ["ew.png"],
    }


def test_exports_with_other_class_orders_merge_by_name(lay_out):
    files = {
        "may/classes.txt": "crack\ndent",
        "may/images/a.png": None,
        "may/labels/a.txt": ROW,
        "june/data.yaml": "names: {0: no, 1: crack, 2: dent}",
        "june/images/a.png": None,
        "june/labels/a.txt": ROW,
    }
    dataset = load_dataset(lay_out(files))
    labels = {s.path.parts[-3]: dataset.class_names[s.class_ids[0]] for s in dataset.train + dataset.val}
    assert labels == {"may": "dent", "june": "crack"}
    assert sorted(dataset.class_names) == ["crack", "dent", "no"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": "names: [dent, crack]"}, "number the classes .* differently"),
        ({"data.yaml": "nc: 3\nnames: [crack, dent]"}, "nc: 3 but names 2"),
        ({"classes.txt": "dent\ndent"}, "repeated class name"),
        ({"val/b.png": None, "val/b.xml": voc(BOX, label="Dent")}, "'dent' .* and 'Dent' .* differ only in spelling"),
        ({"val/a.xml": voc(BOX)}, "labelled twice"),
    ],
)
def test_class_conflicts_are_refused(lay_out, files, message):
    with pytest.raises(InputError, match=message):
        load_dataset(lay_out(YOLO | {"val/a.txt": ROW} | files))


def test_an_image_takes_the_boxes_of_all_its_files_from_a_folder_apart(lay_out):
    files = {"photos/val/a.png": None, "labels/dents/a.xml": voc(BOX), "labels/cracks/a.xml": voc(BOX, label="crack")}
    folder = lay_out(files)
    dataset = load_dataset(folder / "labels", images=folder / "photos")
    assert objects(dataset) == {"a": [("crack", BOX), ("dent", BOX)]}


@pytest.mark.parametrize("suffix", ["jpeg", "png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_box_stays_on_its_object_under_exif_rotation(lay_out, orientation, suffix):
    pixels, exif, encoded = np.zeros((32, 64), np.uint8), PIL.Image.Exif(), io.BytesIO()
    pixels[:8, :16], exif[0x0112] = 255, orientation
    PIL.Image.fromarray(pixels).save(encoded, suffix, exif=exif)
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(encoded)).convert("L")
    box = upright.point(lambda value: 255 * (value > 127)).getbbox()
    labels = [voc(box, size=upright.size)]
    if orientation >= 5:  # Only then does the stated size reveal a tool that ignores the tag.
        labels.append(voc([0, 0, 16, 8], size=(64, 32)))
    for label in labels:
        (sample,) = load_dataset(lay_out({f"val/a.{suffix}": encoded.getvalue(), "val/a.xml": label})).val
        x1, y1, x2, y2 = sample.xyxy[0].astype(int)
        assert (x1, y1, x2, y2) == box
        assert sample.read().shape == (*sample.size[::-1], 3)
        assert sample.read()[y1:y2, x1:x2].mean() > 230


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize(("declared", "levels"), [("", [255, 12]), ("bit_depth: 14", [64, 3])])
def test_deep_images_share_one_scale(lay_out, channels, declared, levels):
    bright, dark = (np.full((100, 200, *channels), value, np.uint16) for value in (4095, 200))
    files = {"val/a.png": bright, "val/b.tif": dark, "val/a.txt": ROW, "data.yaml": f"names: [x, y]\n{declared}"}
    assert [sample.read().max() for sample in load_dataset(lay_out(files)).val] == levels
