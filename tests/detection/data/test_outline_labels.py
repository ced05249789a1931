import base64
import io
import json
import pickle
import zlib

import numpy as np
import PIL.Image
import pytest
from faster_coco_eval.core import mask as coco_mask

from detection.data import load_dataset
from stereo.support.errors import InputError

CORNERS = [(20, 10), (60, 10), (60, 20), (30, 20), (30, 50), (20, 50)]
HOOK = np.zeros((100, 200), bool)
HOOK[10:20, 20:60] = HOOK[10:50, 20:30] = True
CUT, WHITE = HOOK[10:50, 20:60], HOOK * np.uint8(255)
COLOURED = HOOK[..., None] * np.uint8([250, 50, 83])
LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ndent:250,50,83::\n"
VOC_BOX = (
    "<object><name>dent</name><bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>50</ymax></bndbox></object>"
)


def runs(values):
    return np.diff(np.flatnonzero(np.diff(values.ravel(), prepend=False, append=~values.flat[-1])), prepend=0).tolist()


def png(mask, mode="1", **options):
    encoded = io.BytesIO()
    image = PIL.Image.fromarray(mask.astype(np.uint8) * (1 if mode == "P" else 255)).convert(mode)
    image.save(encoded, "png", **options)
    return encoded.getvalue()


def coco(segmentation):
    item = {"image_id": 1, "category_id": 1, "bbox": [20, 10, 40, 40], "segmentation": segmentation}
    listed = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "dent"}]}
    return {"val/all.json": listed | {"annotations": [item]}}


def labelme(*shapes, **fields):
    return {"val/a.json": {"shapes": [{"label": "dent"} | shape for shape in shapes]} | fields}


def cvat(shape):
    return {"val/all.xml": f'<annotations><image name="a.jpg">{shape}</image></annotations>'}


def supervisely(item):
    return {"val/a.jpg.json": {"size": {"width": 200, "height": 100}, "objects": [{"classTitle": "dent"} | item]}}


def studio(value):
    result = {"type": "any", "original_width": 200, "original_height": 100, "value": {"labels": ["dent"]} | value}
    return {"val/all.json": json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": [result]}]}])}


def brush():
    bits = f"{4 * HOOK.size:032b}{7:05b}" + f"{15:04b}" * 4
    bits += "".join(f"100{4 * length - 1:016b}{255 * (index % 2):08b}" for index, length in enumerate(runs(HOOK)))
    return np.packbits([int(bit) for bit in bits]).tolist()


def text(data):
    return base64.b64encode(data).decode()


FORMATS = {
    "YOLO": {"classes.txt": "dent", "val/a.txt": "0 " + " ".join(f"{x / 200} {y / 100}" for x, y in CORNERS)},
    "COCO polygons": coco([[20, 10, 60, 10, 60, 20, 25, 20, 20, 15], [20, 10, 30, 12, 30, 50, 20, 50]]),
    "COCO runs": coco({"size": [100, 200], "counts": runs(HOOK.T)}),
    "COCO text": coco(
        {"size": [100, 200], "counts": coco_mask.encode(np.asfortranarray(WHITE // 255))["counts"].decode()}
    ),
    "LabelMe polygon": labelme({"points": CORNERS, "shape_type": "polygon"}),
    "LabelMe mask": labelme({"points": [(20, 10), (59, 49)], "shape_type": "mask", "mask": text(png(CUT))}),
    "CVAT polygon": cvat(f'<polygon label="dent" points="{";".join(f"{x},{y}" for x, y in CORNERS)}"/>'),
    "CVAT mask": cvat(f'<mask label="dent" rle="{str(runs(CUT))[1:-1]}" left="20" top="10" width="40" height="40"/>'),
    "Supervisely polygon": supervisely(
        {"points": {"exterior": [(20, 10), (59, 10), (59, 19), (29, 19), (29, 49), (20, 49)]}}
    ),
    "Supervisely bitmap": supervisely(
        {"bitmap": {"origin": [20, 10], "data": text(zlib.compress(png(CUT, "P", transparency=0)))}}
    ),
    "Label Studio polygon": studio({"points": [(x / 2, y) for x, y in CORNERS]}),
    "Label Studio brush": studio({"rle": brush()}),
    "VOC": {
        "Annotations/a.xml": f"<annotation><segmented>1</segmented>{VOC_BOX}</annotation>",
        "SegmentationObject/a.png": png(HOOK, "P"),
    },
    "CVAT's VOC": {
        "Annotations/a.xml": "<annotation><segmented>1</segmented><source><annotation>Unknown</annotation></source>"
        "</annotation>",
        "SegmentationClass/a.png": COLOURED,
        "labelmap.txt": LABELMAP,
    },
    "coloured masks": {
        "SegmentationClass/a.png": COLOURED,
        "SegmentationObject/a.png": WHITE,
        "labelmap.txt": LABELMAP,
    },
    "numbered masks": {"masks/a.png": HOOK * np.uint8(2), "classes.txt": "background\nrust\ndent"},
    "palette masks": {"val/a_mask.png": png(HOOK, "P"), "classes.txt": "dent"},
    "masks with an undecided rim": {"masks/a.png": np.where(HOOK, 1, np.roll(WHITE, 1, 0)), "classes.txt": "dent"},
    "soft masks": {"masks/a.png": np.maximum(WHITE, np.roll(HOOK, 1, 0) * np.uint8(85)), "classes.txt": "dent"},
    "white masks": {"val/a.png": WHITE, "classes.txt": "dent"},
}


@pytest.fixture
def read(lay_out):
    def read(files):
        folder = "val/JPEGImages" if "Annotations/a.xml" in files else "val"
        return load_dataset(lay_out({f"{folder}/a.jpg": None} | files))

    return read


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_pixels(read, name):
    dataset = pickle.loads(pickle.dumps(read(FORMATS[name])))
    [sample] = dataset.train + dataset.val
    assert [dataset.class_names[index] for index in sample.class_ids] == ["dent"]
    assert np.array_equal(*sample.read_outlines(), HOOK)


@pytest.mark.parametrize(
    "files",
    [
        labelme({"points": [(50, 40), (70, 40)], "shape_type": "circle"}),
        cvat('<ellipse label="dent" cx="50" cy="40" rx="40" ry="10" rotation="20"/>'),
        studio({"x": 25, "y": 40, "radiusX": 20, "radiusY": 10, "rotation": 20}),
    ],
)
def test_round_shapes_have_their_area_and_fill_their_box(read, files):
    [sample] = read(files).val
    [patch] = sample.read_outlines()
    assert patch.area == pytest.approx(400 * np.pi, rel=0.01)
    assert patch.box == pytest.approx(sample.xyxy[0], abs=1)


@pytest.mark.parametrize(
    "files",
    [coco([]), coco([[20, 10, 60, 10, 60, 50, 20, 50]]), labelme({"points": CORNERS, "shape_type": "linestrip"})],
)
def test_boxes_and_lines_are_no_outlines(read, files):
    assert read(files).val[0].outlines == ()


@pytest.mark.parametrize("segmentation", [{"size": [100, 200], "counts": [5]}, {"size": [9, 9], "counts": [81]}])
def test_a_faulty_mask_is_named_once_it_is_needed(read, segmentation):
    [sample] = read(coco(segmentation)).val
    with pytest.raises(InputError, match=r"all.json, annotations\[0\]: the mask can't be read"):
        sample.read_outlines()


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_an_outline_drawn_without_the_exif_rotation_is_turned_upright(read, orientation):
    exif, photo = PIL.Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    PIL.Image.fromarray(WHITE).save(photo, "jpeg", exif=exif, quality=95)
    [sample] = read(labelme({"points": CORNERS}, imageWidth=200, imageHeight=100) | {"val/a.jpg": photo.getvalue()}).val
    assert np.array_equal(*sample.read_outlines(), sample.read()[..., 0] > 127)


def test_mvtecs_folders_name_the_classes_and_each_region_is_an_object(lay_out):
    two = WHITE | np.roll(WHITE, 100, axis=1)
    two[90, 5] = 255
    files = dict.fromkeys(["train/good/0.png", "test/good/0.png", "test/cut/0.png", "test/hole/0.png"])
    dataset = load_dataset(lay_out(files | {"ground_truth/cut/0_mask.png": two, "ground_truth/hole/0_mask.png": WHITE}))
    assert dataset.class_names == ("cut", "hole")
    assert sorted(sample.class_ids.tolist() for sample in dataset.train + dataset.val) == [[], [], [0, 0], [1]]
    assert list(dataset.repairs) == ["speck in a mask left out"]


def test_masks_of_several_classes_need_names(read):
    with pytest.raises(InputError, match="holds several classes, and nothing names them"):
        read({"masks/a.png": HOOK + 2 * np.roll(HOOK, 100, axis=1).astype(np.uint8)})
