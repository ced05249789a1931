"""Keeping what a model knew while it is fine-tuned, and measuring what changed."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from detection.boxes import box_iou
from detection.card import Looks, ModelCard
from detection.data.dataset import Sample
from detection.data.sources import Source
from detection.detections import Detections
from detection.evaluation.matching import MATCH_IOU, match_all, reaching
from detection.evaluation.thresholds import MIN_IMAGES, image_counts
from detection.inference import Detector
from detection.models.files import load_model
from detection.models.network import Network
from detection.training.batches import Framing
from detection.training.looks import joined_looks, moved_looks, remember_looks
from detection.training.material import Material, Part
from detection.training.recipe import Recipe
from detection.training.run import RECORD_NAME, Change, Guard, Run
from detection.training.validation import detect_all, score, witnesses_of

INHERITED = ("flips", "zoom", "colour", "crop", "min_recall")
"""Settings that say something about the subject, and so hold for more of it."""
LEAST_SHARE = 0.2
"""Of the change to the weights, so much is saved however few the images."""
TRIED_SHARES = (1.0, 0.7, 0.5, 0.3)


def _earlier_run(start: Path) -> Run | None:
    folder = start if start.is_dir() else start.parent
    return Run.load(folder)[0] if (folder / RECORD_NAME).is_file() else None


def inheriting(recipe: Recipe) -> Recipe:
    """The recipe with the starting run's `INHERITED` settings, where it leaves them open."""
    earlier = _earlier_run(recipe.start) if recipe.start and not recipe.forget else None
    if earlier is None:
        return recipe
    update: dict[str, Any] = {n: getattr(earlier.recipe, n) for n in INHERITED if n not in recipe.model_fields_set}
    return recipe.model_copy(update=update)


def plan_guard(recipe: Recipe, given: Sequence[Path]) -> Guard | None:
    """What to replay. Pruning changes too much to keep anything, and has its own teacher."""
    if recipe.start is None or recipe.forget or recipe.prune:
        return None
    if (run := _earlier_run(recipe.start)) is None:
        return Guard()
    only = Source(path=run.data, images=run.images, hold_out=run.recipe.hold_out, mirrors=run.joins_mirrors)
    before = run.guard or Guard(replays_all=True)
    replays = [source for source in (run.sources or [only]) + before.replays if source.path not in given]
    return Guard(replays=replays, replays_all=before.replays_all)


class Keeper:
    """The starting model, for the length of a run."""

    def __init__(self, guard: Guard, start: Path, material: Material, device: torch.device) -> None:
        self.guard, self.material = guard, material
        network, self.card = load_model(start)
        self.network = network.to(device).requires_grad_(False)
        self.detector = Detector.from_network(self.network, self.card)

    def lessons(self) -> list[Sample]:
        """The new training images. Where their labels don't name a class, the model's own finds stand in for them."""
        return [
            self._completed(sample, part) for part in self.material.parts if not part.replayed for sample in part.learnt
        ]

    def _completed(self, sample: Sample, part: Part) -> Sample:
        unnamed = [i for i, name in enumerate(self.card.class_names) if name not in part.named]
        seen = self.detector(sample.read()) if unnamed else Detections.empty()
        seen = seen[np.isin(seen.class_ids, unnamed)]
        if len(sample.xyxy):  # What is labelled already was only taken for another class.
            seen = seen[box_iou(seen.xyxy, sample.xyxy).max(axis=1) < MATCH_IOU]
        return replace(
            sample,
            xyxy=np.concatenate([sample.xyxy, seen.xyxy]),
            class_ids=np.concatenate([sample.class_ids, seen.class_ids]),
            outlines=sample.outlines and sample.outlines + (None,) * len(seen),
        )

    def framing(self, samples: Sequence[Sample]) -> Framing:
        """The model's own. Images that it would see in tiles are learnt at that scale."""
        tiled = np.mean([self.detector.tile_size(sample.size) is not None for sample in samples]) > 0.5
        return Framing(self.card.input_size, self.card.scale if self.card.cropped or tiled else None)

    def describe(self) -> str:
        replayed = len(self.material.learnt(replayed=True))
        ways = [f"replays {replayed} of its images"] * bool(replayed)
        ways += ["learns from its answers"] * (not self.guard.replays_all)
        ways += [f"saves {self.guard.share:.0%} of the change"] * (self.guard.share < 1)
        how = ", and ".join(ways) or "has all its data"
        return f"To keep what the starting model knows, the run {how}. --forget trains on the given data alone."

    def safe_share(self, network: Network) -> float:
        """How far the weights may move: as far as the images cover what the model knew.

        Steps have their full size however little there is to learn, so a few images are enough to undo the rest.
        Weights part of the way there keep the rest and most of the lesson (Wortsman and others, 2022).
        """
        if self.guard.replays_all or not self._has_only_known_outputs(network):
            return 1.0
        images = image_counts(self.material.dataset.train, len(self.card.class_names))
        return round(max(LEAST_SHARE, float(np.mean(images / (images + MIN_IMAGES)))), 2)

    def best_share(self, network: Network, card: ModelCard) -> float:
        """With all the earlier data at hand, the share that errs least, on that and on the new images alike."""
        new, earlier = (self._witnesses(replayed=each) for each in (False, True))
        if not (self.guard.replays_all and earlier and self._has_only_known_outputs(network)):
            return 1.0

        def errors(share: float) -> float:
            tried, total = self.held_back(network, share), 0.0
            for samples in (new, earlier):
                correct = match_all(samples, reaching(detect_all(tried, card, samples), self.card.thresholds)).correct
                total += (sum(len(sample.xyxy) for sample in samples) - correct.sum() + (~correct).sum()) / len(samples)
            return total

        return min(TRIED_SHARES, key=errors)

    def _witnesses(self, *, replayed: bool) -> list[Sample]:
        parts = [part for part in self.material.parts if part.replayed == replayed]
        sides = [s for part in parts for s in part.held_out], self.material.learnt(replayed=replayed)
        return [sample for side in sides for sample in witnesses_of(side, ())]

    def _has_only_known_outputs(self, network: Network) -> bool:
        """New classes and outlines need the whole way."""
        shapes, known = ({n: t.shape for n, t in each.state_dict().items()} for each in (network, self.network))
        return shapes.items() <= known.items()

    def held_back(self, network: Network, share: float) -> Network:
        """The network with only this share of its change from the starting model."""
        if share == 1:
            return network
        network, known = copy.deepcopy(network), self.network.state_dict()
        for name, tensor in network.state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(known[name], 1 - share)
        return network

    def looks(self, detector: Detector) -> Looks | None:
        """Whatever was familiar stays so, and the new images become so, however few they are."""
        if not self.guard.replays_all and self.card.looks is None:
            return None
        new, earlier = ([s.read for s in self.material.learnt(replayed=each)] for each in (False, True))
        several = [remember_looks(detector, readers) for readers in (new, earlier) if readers]
        if not self.guard.replays_all and self.card.looks:
            several.append(moved_looks(self.card.looks, self.detector, detector, new))
        return joined_looks(several)

    def compare(self, network: Network, card: ModelCard, on_val: Sequence[Detections]) -> None:
        """Note both models' scores. `on_val` is the new one's detections on all the validation images."""
        material, added = self.material, len(card.class_names) - len(self.card.class_names)
        taught = witnesses_of(material.learnt(replayed=False), range(len(card.class_names)))
        after = dict(zip([*material.dataset.val, *taught], [*on_val, *detect_all(network, card, taught)], strict=True))
        groups = {"earlier": material.val(replayed=True), "new": material.val(replayed=False), "taught": taught}
        for kind, samples in groups.items():
            if samples:
                before = detect_all(self.network, self.card, samples)
                self.guard.changes[kind] = Change(  # type: ignore[index]
                    before=score(samples, before, card.class_names, self.card.thresholds + (1.0,) * added),
                    after=score(samples, [after[sample] for sample in samples], card.class_names, card.thresholds),
                )
