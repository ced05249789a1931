import json
import runpy

import cv2
import numpy as np
import pytest
import torch
from faster_coco_eval import COCO, COCOeval_faster
from faster_coco_eval.core import mask as coco_mask
from torch.nn import functional as F

from detection import Detector, Network, train
from detection.card import MAPS
from detection.data import load_dataset
from detection.evaluation import evaluate
from detection.exporting import export
from detection.inference import predict
from detection.models import load_model
from detection.models.outliner import maps_at
from detection.patches import Patch
from detection.presets import PRESETS
from detection.training.assigner import Targets
from detection.training.losses import detection_loss
from detection.training.points import outline_points
from detection.training.pruning import prune
from stereo.formats.images import write_image
from stereo.support.errors import InputError

SIDE = 96


def ground(rng, size=(SIDE, SIDE)):
    return cv2.resize(rng.integers(110, 190, (size[1] // 16, size[0] // 16, 3), np.uint8), size)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """Each image has a bent crack of 3 px or an oval stain. Every third has a bolt too, which has only a box."""
    folder, rng = tmp_path_factory.mktemp("faults"), np.random.default_rng(0)
    for index in range(44):
        image, mask = ground(rng), np.zeros((SIDE, SIDE), np.uint8)
        if index % 2:
            cv2.ellipse(mask, rng.integers(30, 66, 2).tolist(), (20, 10), int(rng.integers(180)), 0, 360, 1, -1)
        else:
            cv2.polylines(mask, [np.c_[[12, 48, 84], rng.integers(22, 84, 3)].astype(np.int32)], False, 1, 2)
        image[mask > 0] = (200, 90, 30) if index % 2 else 20
        rows = [" ".join(map(str, [index % 2, *Patch.cut(mask).polygon().ravel() / SIDE]))]
        if index % 3 == 0:
            left = rng.integers(2, 80)
            image[2:16, left : left + 14] = (40, 40, 230)
            rows.append(" ".join(map(str, [2, *np.array([left + 7, 9, 14, 14]) / SIDE])))
        write_image(path := folder / ("val" if index < 10 else "train") / f"{index}.png", image)
        path.with_suffix(".txt").write_text("\n".join(rows))
    (folder / "classes.txt").write_text("crack\nstain\nbolt")
    return folder


@pytest.fixture(scope="module")
def outlining(faults, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(faults, folder, outlines=True, epochs=40, mosaic=0.3, **tiny)
    return folder


def test_a_run_learns_outlines_of_the_classes_that_have_them(outlining, faults):
    record, detector = json.loads((outlining / "run.json").read_text()), Detector.load(outlining)
    assert record["validation"]["mask_map50"] > 0.8
    assert detector.card.outlined == ("crack", "stain")
    sample = load_dataset(faults).val[0]
    seen = detector(sample.read())
    outlines = dict(zip(seen.class_names, seen.outlines, strict=True))
    assert outlines["bolt"] is None
    found, truth = np.asarray(outlines["crack"]), np.asarray(sample.read_outlines()[0])
    assert (found & truth).sum() > 0.7 * (found | truth).sum()


def test_mask_ap_is_what_coco_gives_for_whole_masks(outlining, faults):
    evaluation, truths, found = evaluate(outlining), [], []

    def row(image_id, class_id, outline):
        code = coco_mask.encode(np.asfortranarray(outline, np.uint8))
        return {"image_id": image_id, "category_id": int(class_id), "segmentation": code}

    for index, (sample, seen) in enumerate(zip(evaluation.samples, evaluation.detections, strict=True)):
        truths += [row(index, sample.class_ids[0], sample.read_outlines()[0]) | {"id": index + 1, "area": 1}]
        each = zip(seen.class_ids, seen.outlines, seen.scores.tolist(), strict=True)
        found += [row(index, class_id, outline) | {"score": score} for class_id, outline, score in each if outline]
    images = [{"id": index, "width": SIDE, "height": SIDE} for index in range(len(truths))]
    coco = COCO({"images": images, "categories": [{"id": 0}, {"id": 1}], "annotations": truths})
    reference = COCOeval_faster(coco, coco.loadRes(found), "segm", print_function=lambda *_: None)
    reference.run()
    figures = evaluation.to_json()
    assert [figures["mask_map50_95"], figures["mask_map50"]] == pytest.approx(reference.stats[:2])
    assert figures["classes"]["bolt"]["mask_map50"] is None
    assert "mask mAP50" in evaluation.summary()


@pytest.mark.parametrize(("format", "int8"), [("onnx", False), ("openvino", True)])
def test_exports_give_the_outlines(outlining, faults, tmp_path, format, int8):
    made = export(outlining, tmp_path / "out", format=format, int8=int8, max_loss=0.1)
    assert evaluate(made.path, faults).masks.map50 > 0.8
    assert (made.mask_map50 is not None) == int8


def test_predicted_outlines_can_be_trained_on(outlining, faults, tmp_path):
    found = predict(Detector.load(outlining), faults / "val", tmp_path / "out", formats=["json", "coco", "yolo"])
    first = found.images[0]
    expected = [None if outline is None else np.asarray(outline).tolist() for outline in first.seen.outlines]
    for labels in ("coco.json", "labels"):
        dataset = load_dataset(tmp_path / "out" / labels, images=faults / "val")
        [sample] = [sample for sample in dataset.train + dataset.val if sample.path.name == first.file]
        assert [patch and np.asarray(patch).tolist() for patch in sample.read_outlines()] == expected
    written = json.loads((tmp_path / "out" / "detections.json").read_text())["images"][0]["detections"]
    assert ["outline" in detection for detection in written] == [outline is not None for outline in expected]


def test_a_crack_across_tiles_has_one_outline(outlining):
    image, mask = ground(np.random.default_rng(1), (400, 208)), np.zeros((208, 400), np.uint8)
    image[cv2.polylines(mask, [np.array([(20, 40), (140, 90), (260, 70), (380, 150)])], False, 1, 2) > 0] = 20
    seen = Detector.load(outlining)(image)
    assert seen.class_names == ("crack",)
    found = np.asarray(seen.outlines[0])
    assert (found & (mask > 0)).sum() > 0.7 * (found | (mask > 0)).sum()


def test_an_inspection_measures_a_crack_and_a_stain_by_their_outlines(outlining, benchmarks):
    errors = runpy.run_path(benchmarks.with_name("outlines") / "lengths.py")["errors"]
    rng, (crack, stain) = np.random.default_rng(2), np.zeros((2, 192, 256), np.uint8)
    image = ground(rng, (256, 192)) + rng.integers(0, 16, (192, 256, 1), np.uint8)
    image[cv2.polylines(crack, [np.array([(50, 40), (130, 80), (220, 50)])], False, 1, 2) > 0] = 20
    image[cv2.ellipse(stain, (130, 140), (20, 10), 30, 0, 360, 1, -1) > 0] = (200, 90, 30)
    (length, width, _), (_, _, area) = errors(Detector.load(outlining), image, [Patch.cut(crack), Patch.cut(stain)])
    assert abs(length) < 0.1
    assert abs(width) < 0.4
    assert abs(area) < 0.15


def test_boxes_alone_teach_no_outlines(squares, tiny, tmp_path):
    with pytest.raises(InputError, match="only boxes"):
        train(squares, tmp_path / "run", outlines=True, epochs=1, **tiny)


def test_a_model_of_boxes_gains_outlines_in_a_run_that_is_resumed(faults, tiny, tmp_path):
    train(faults, trained := tmp_path / "boxes", epochs=1, **tiny)
    tmp_path /= "outlines"

    def stop(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(faults, tmp_path, start=trained, outlines=True, epochs=2, on_epoch=stop)
    first, second = train(faults, tmp_path, resume=True).history
    assert second.outline < first.outline
    assert load_model(tmp_path)[1].outlined == ("crack", "stain")


def test_fine_tuning_and_pruning_keep_the_outlines(outlining, faults, tmp_path):
    assert train(faults, tmp_path, start=outlining, epochs=1).validation.mask_map50 > 0.8
    network, _ = load_model(outlining)
    prune(network, 0.2)
    assert network(torch.zeros(1, 3, 64, 64)).maps.shape == (1, 16, 16, 4 * MAPS)


@pytest.mark.parametrize("preset", [name for name in PRESETS if not name.endswith(("s", "m"))])
def test_the_loss_reaches_the_whole_mask_head_of_every_preset(preset):
    network, boxes = Network(preset, 1), np.float32([[4, 4, 60, 60]])
    network.add_outliner()
    points = outline_points(np.tri(8, dtype=np.uint8) * 255, boxes[0], (96, 64), np.random.default_rng(0))
    targets = Targets(
        torch.tensor([1]), torch.tensor([0]), torch.tensor(boxes), torch.ones(1), torch.tensor(points[None])
    )
    detection_loss(network(torch.rand(2, 3, 64, 96)), targets, network.config).outline.backward()
    assert all(weight.grad is not None for weight in network.head.outliner.parameters())
    assert network.head.outliner.detail.conv.weight.grad.any()


def test_points_read_the_maps_as_an_enlarged_picture_of_them_would():
    maps, xy = torch.randn(2, 3, 5, 4 * MAPS), torch.cartesian_prod(torch.arange(20), torch.arange(12))
    spread = F.pixel_shuffle(maps.unflatten(-1, (4, MAPS)).permute(0, 4, 3, 1, 2).flatten(1, 2), 2)
    expected = F.interpolate(spread, scale_factor=2, mode="bilinear")[1, :, xy[:, 1], xy[:, 0]].T
    assert torch.allclose(maps_at(maps, torch.tensor([1]), xy[None] + 0.5)[0], expected, atol=1e-5)
