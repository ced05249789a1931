"""Every file that users write or edit: saved another way it reads the same, and damaged it is refused by name."""

import json
import re
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detection
import stereo
from detection.inspection import Rules, load_poses

IMAGE = {"width": 64, "height": 48}
TEXTS = {
    "yolo/a.txt": "0 0.5 0.5 0.25 0.25\n1 0.25 0.25 0.125 0.25\n",
    "yolo/classes.txt": "rust spot\nTürspalt\n",
    "yaml/a.txt": "0 0.5 0.5 0.25 0.25\n",
    "yaml/data.yaml": "train: .\nnc: 1\nnames:\n  0: rust spot\n",
    "voc/a.xml": "<annotation>\n<size><width>64</width><height>48</height></size>\n<object><name>rust spot</name>\n"
    "<bndbox><xmin>4.5</xmin><ymin>5</ymin><xmax>20</xmax><ymax>30</ymax></bndbox></object>\n</annotation>\n",
    "cvat/annotations.xml": '<annotations>\n<image name="a.png" width="64" height="48">\n'
    '<box label="rust spot" xtl="4.5" ytl="5" xbr="20" ybr="30"/>\n</image>\n<image name="b.png"/>\n</annotations>\n',
    "coco/labels.json": {
        "images": [{"id": 1, "file_name": "a.png", **IMAGE}, {"id": 2, "file_name": "b.png", **IMAGE}],
        "categories": [{"id": 1, "name": "rust spot"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [4.5, 5, 10, 20]}],
    },
    "labelme/a.json": {
        "imagePath": "a.png",
        "shapes": [{"label": "rust spot", "shape_type": "rectangle", "points": [[4.5, 5], [20, 30]]}],
    },
    "rules/rules.toml": 'version = 1\n[classes.crack]\nseverity = "critical"\nmin_size = "3mm"\nconfirm_frames = 2\n',
    "poses/poses.json": {"version": 1, "asset_from_rig": {"000000": np.eye(4).tolist()}},
}
CALIBRATIONS = {"rig/rig.json": "rigsight", "yml/a.yml": "opencv", "xml/a.xml": "opencv", "chain/a.yaml": "kalibr"}
FILES = [*TEXTS, *CALIBRATIONS, "ros/right.yaml"]
SAVED_AS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty rows": lambda text: text.replace("\n", "\n\n") if "Türspalt" not in text else text + "\n\n",
    "no last line end": str.rstrip,
    "unseen differences": lambda text: text.replace("rust spot", "rust\xa0spot").replace("ü", "u\u0308"),
    "capitals": lambda text: text.replace("critical", "Critical").replace("3mm", "3 MM"),
}
ODD_WORDS = ["", "-1", "0", "1e999", "nan", "null", "true", "[]", "{}", '""', "9" * 5000, "\0", "../x", "*a", "[" * 200]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("Prüfung 检查"), np.random.default_rng(0)
    for name, content in TEXTS.items():
        for image in ("a.png", "b.png"):
            pixels = random.integers(0, 256, (48, 64), np.uint8)
            stereo.write_image((folder / name).with_name(image), pixels, overwrite=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        (folder / name).write_text(text, encoding="utf-8")
    matrix = [[800, 0, 320], [0, 800, 240], [0, 0, 1]]
    rig = stereo.Rig.from_opencv(matrix, np.zeros(5), matrix, np.zeros(5), np.eye(3), [-0.1, 0, 0], image_size=(64, 48))
    for name, format in (CALIBRATIONS | {"ros": "ros"}).items():
        stereo.write_calibration(rig, folder / name, format)
    for kind in folder.iterdir():
        (kind / "._a.json").write_bytes(b"\0\5\26\7")
    return folder


def read(path):
    kind = path.parent.name
    if kind == "rules":
        return Rules.load(path)
    if kind == "poses":
        return {key: pose.rotation.tolist() for key, pose in load_poses(path).items()}
    if f"{kind}/{path.name}" not in TEXTS:
        rig = stereo.read_calibration(path.parent)
        return [(name, camera.matrix.tolist(), camera.position_in_rig_m.tolist()) for name, camera in rig.items()]
    dataset = detection.load_dataset(path.parent)
    return dataset.class_names, [(one.xyxy.tolist(), one.class_ids.tolist()) for one in dataset.train + dataset.val]


def read_changed(path, change):
    original = path.read_bytes()
    try:
        path.write_bytes(change(original.decode()).encode())
        return read(path)
    finally:
        path.write_bytes(original)


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_saved_another_way_reads_the_same(samples, way):
    for name in FILES:
        assert read_changed(samples / name, SAVED_AS[way]) == read(samples / name), name


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FILES)
@given(place=st.floats(0, 1, exclude_max=True), word=st.sampled_from(ODD_WORDS))
def test_a_damaged_file_is_read_or_refused_by_name(samples, name, place, word):
    def damage(text):
        words = list(re.finditer(r"[\w.+-]+", text))
        start, stop = words[int(place * len(words))].span()
        return text[:start] + word + text[stop:]

    try:
        assert read_changed(samples / name, damage) is not None
    except stereo.InputError as error:
        assert str((samples / name).parent) in str(error)


def test_an_empty_file_does_not_make_a_pair_one_camera(samples):
    with pytest.raises(stereo.InputError, match=r"right\.yaml: it is empty"):
        read_changed(samples / "ros/right.yaml", lambda text: "")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("voc/a.xml", TEXTS["voc/a.xml"].replace("64", "1e999"), "lacks a name or a number"),
        ("rules/rules.toml", "version = " + "9" * 5000, "not a TOML file"),
        ("rules/rules.toml", "#" * (2**20 + 1), "larger than 1 MB"),
        ("yolo/a.txt", "0 0.5 0.5 0.1 0.1\n" * 5001, "5,001 objects"),
        ("yolo/classes.txt", "\n".join(map(str, range(5001))), "5,001 classes"),
        ("yolo/classes.txt", "crack\n\x1b[32mdent", "control character"),
    ],
    ids=range(6),
)
def test_what_is_past_a_limit_is_refused(samples, name, text, message):
    with pytest.raises(stereo.InputError, match=message):
        read_changed(samples / name, lambda _: text)


def test_a_gigapixel_image_is_refused_from_its_header(samples, tmp_path):
    png = bytearray((samples / "yolo/a.png").read_bytes())
    png[16:24] = struct.pack(">II", 32_000, 32_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    with pytest.raises(stereo.InputError, match=r"huge\.png has over 178 megapixels"):
        stereo.read_image(tmp_path / "huge.png")


def test_a_folder_of_too_many_cameras_is_refused(samples, tmp_path):
    for camera in range(65):
        for view in range(2):
            Path.mkdir(tmp_path / f"cam{camera}", exist_ok=True)
            shutil.copy(samples / "yolo/a.png", tmp_path / f"cam{camera}" / f"{view}.png")
    with pytest.raises(stereo.InputError, match="1 to 64 cameras, not 65"):
        stereo.Recording(tmp_path)
