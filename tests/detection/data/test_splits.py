import json

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from detection.cli import app
from detection.data import audit, load_dataset
from detection.data.origin import dataset_of_run

ROW = "0 0.5 0.5 0.2 0.2"


def labelled(images):
    images = images if isinstance(images, dict) else dict.fromkeys(images)
    labels = {name.replace("images", "labels").rsplit(".", 1)[0] + ".txt": ROW for name in images}
    return images | labels | {"classes.txt": "dent"}


def stems(samples):
    return sorted(sample.path.stem for sample in samples)


@pytest.mark.parametrize(
    ("images", "stating"),
    [
        (["images/train2017/a.png", "images/val2017/b.png"], {}),
        (["Train/images/a.png", "valid/images/b.png"], {"d.yaml": "{train: ../Train/images, names: [dent]}"}),
        (["images/x/a.png", "images/y/b.png"], {"d.yaml": "train: /old/images/x\nval: images\\y\nnames: [dent]"}),
        (["a.png", "b.png"], {"ImageSets/Main/train.txt": "a\n", "ImageSets/Main/val.txt": "b\r\n\r\n"}),
        (["images/a.png", "images/b.png"], {"train.txt": "data/images/a.png", "valid.txt": "./images/b.png"}),
    ],
)
def test_a_stated_split_is_kept(lay_out, images, stating):
    dataset = load_dataset(lay_out(labelled(images) | stating))
    assert (stems(dataset.train), stems(dataset.val)) == (["a"], ["b"])


def test_splits_may_reuse_file_names(lay_out):
    files = labelled(["images/train/1.png", "images/val/1.png"]) | {"labels/val/1.txt": ""}
    dataset = load_dataset(lay_out(files))
    assert [len(sample.xyxy) for sample in dataset.train + dataset.val] == [1, 0]


def test_a_yaml_file_may_lie_apart_from_its_data(lay_out):
    files = labelled(["sets/images/x/a.png", "sets/images/y/b.png", "project/images/x/other.png"])
    files["project/d.yaml"] = "path: ../sets\ntrain: images/x\nval: [images/y]\ntest:\nnames: [rust]"
    dataset = load_dataset(lay_out(files) / "project" / "d.yaml")
    assert (stems(dataset.train), stems(dataset.val), dataset.class_names) == (["a"], ["b"], ("rust",))


@pytest.mark.parametrize(
    ("file", "entries"),
    [
        ("set/d.yaml", "path: C:\\Users\\ann\\set\ntrain: images/train\nval: images/val"),
        ("d.yaml", "path: /content/datasets/set\ntrain: images/train\nval: images/val"),
        ("config/d.yaml", "path: /content/set\ntrain: images/train\nval: images/valid"),
        ("set/d.yaml", "train: /content/learn\nval: /content/check"),
        ("set/d.yaml", "train: /content/train.txt\nval: images/val"),
    ],
)
def test_a_yaml_file_from_another_machine_finds_its_splits(lay_out, file, entries):
    files = labelled(["set/images/train/a.png", "set/images/val/b.png"]) | {file: f"{entries}\nnames: [dent]"}
    folder = lay_out(files)
    for given in (folder, folder / file):
        dataset = load_dataset(given)
        assert (stems(dataset.train), stems(dataset.val)) == (["a"], ["b"])


def test_a_missing_validation_folder_is_named_and_a_split_is_drawn(lay_out):
    files = labelled([f"train/images/{index}.png" for index in range(5)] + ["holdout/images/kept.png"])
    folder = lay_out(files | {"data.yaml": "train: ../train/images\nval: ../valid/images\nnames: [dent]"})
    for given in (folder, folder / "data.yaml"):
        dataset = load_dataset(given)
        assert (len(dataset.val), stems(dataset.train + dataset.val)) == (1, list("01234"))
        assert dataset.repairs["split that is not there left out"] == [f"{folder / 'data.yaml'}, val: ../valid/images"]


def test_the_split_follows_the_seed_and_keeps_related_images_together(lay_out, photo):
    images = {}
    for index in range(10):
        images[f"p{index}-first.png"] = photo(index)
        images[f"p{index}-copy.jpg"] = cv2.convertScaleAbs(cv2.resize(photo(index), (150, 75)), alpha=0.7, beta=20)
        images |= {f"v{index}-frame{frame}.png": photo(100 * frame + index) for frame in (1, 2)}
    folder = lay_out(labelled(images))
    datasets = [load_dataset(folder, seed=seed) for seed in (0, 0, 1, 2)]
    for dataset in datasets:
        assert len(dataset.val) == 8
        assert not {stem[:2] for stem in stems(dataset.train)} & {stem[:2] for stem in stems(dataset.val)}
    assert stems(datasets[0].val) == stems(datasets[1].val) != stems(datasets[2].val)


def test_mirrored_and_turned_copies_stay_together_unless_the_run_was_split_without(lay_out, photo):
    copies = {"plain": np.copy, "mirrored": np.fliplr, "flipped": np.flipud, "turned": np.rot90}
    folder = lay_out(
        labelled({f"{i}-{name}.png": copy(photo(i)).copy() for i in range(5) for name, copy in copies.items()})
    )

    def photos_held_out(dataset):
        return len({stem[0] for stem in stems(dataset.val)})

    assert photos_held_out(load_dataset(folder)) == 1
    (folder / "run").mkdir()
    (folder / "run" / "run.json").write_text(json.dumps({"version": 1, "data": str(folder)}))
    assert photos_held_out(dataset_of_run(folder / "run" / "model.safetensors", None, None, None)) > 1


def test_a_class_with_one_image_stays_in_training(lay_out):
    folder = lay_out(labelled([f"{i}.png" for i in range(5)]) | {"classes.txt": "dent\nrare", "0.txt": "1" + ROW[1:]})
    assert all("0" in stems(load_dataset(folder, seed=seed).train) for seed in range(12))


def test_one_recording_is_split_in_time_with_a_warning(lay_out, caplog):
    dataset = load_dataset(lay_out(labelled([f"frame{index}.png" for index in range(15)])))
    assert stems(dataset.val) == ["frame12", "frame13", "frame14"]
    assert "flatter" in caplog.text


def test_plain_surfaces_under_one_lamp_are_not_duplicates(lay_out, photo):
    shading = np.linspace(0, 200, 200)[:, None]
    images = {f"{split}/a.png": (shading + photo(i) / 10).astype(np.uint8) for i, split in enumerate(["train", "val"])}
    assert audit(lay_out(labelled(images))).leaks == []


def test_audit_reports_balance_bad_boxes_and_leaks(lay_out, photo):
    files = labelled({"train/a.png": photo(1), "train/b.png": photo(2), "val/c.jpg": photo(1), "val/d.png": photo(3)})
    files |= {"classes.txt": "dent\nrust", "train/b.txt": f"{ROW}\n1{ROW[1:]}\n0 0.1 0.1 0.01 0.2", "val/d.txt": ""}
    folder = lay_out(files)
    found = json.loads(CliRunner().invoke(app, ["audit", str(folder), "--json"]).stdout)
    assert found["objects"] == {"dent": {"train": 3, "val": 1}, "rust": {"train": 1, "val": 0}}
    assert found["clean_images"] == {"train": 0, "val": 1}
    assert found["leaks"] == [[str(folder / "val" / "c.jpg"), str(folder / "train" / "a.png")]]
    assert found["problems"]["one box with two classes"] == [f"{folder / 'train' / 'b.png'} as dent and rust"]
    assert found["problems"]["class that the validation split lacks"] == ["rust"]
    assert len(found["problems"]["box thinner than 3 px"]) == 1
    assert "Near-duplicate across splits" in audit(folder).summary()
