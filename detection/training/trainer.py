"""A training run, from a data set to a run folder."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from detection.card import ModelCard
from detection.data import Dataset, audit, load_dataset, split_samples
from detection.data.dataset import class_counts
from detection.evaluation.thresholds import (
    DEFAULT_THRESHOLD,
    MIN_IMAGES,
    check_recall_goals,
    image_counts,
    objects_to_vouch,
)
from detection.inference import Detector
from detection.models.files import MODEL_NAME, load_model, save_model
from detection.training.assigner import Targets
from detection.training.batches import Batches, choose_framing
from detection.training.hardware import Hardware, open_hardware
from detection.training.learner import DivergedError, Learner
from detection.training.looks import remember_looks
from detection.training.losses import class_weights
from detection.training.optimiser import Updater
from detection.training.recipe import read_recipe
from detection.training.run import CHECKPOINT_NAME, Epoch, Run, resumed_recipe
from detection.training.start import load_teacher, starting_network, starting_stretch
from detection.training.summary import doubts
from detection.training.validation import Calibrator, detect_all, luck_in, score
from stereo.support.errors import InputError
from stereo.support.files import PathLike, claim_folder, refuse_existing, refuse_inputs
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

VALIDATIONS = 10
"""How often a run scores the held-out slice, and at least once in this many epochs."""


def train(
    data: PathLike | Dataset,
    output: PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    float32: bool = False,
    on_epoch: Callable[[Epoch], None] | None = None,
    **settings: Any,
) -> Run:
    """Train a detector, and write it to the folder `output`, which `Detector.load` takes.

    The checkpoint and the thresholds are chosen on a slice of the training split. The validation split is scored
    once, at the end.

    Args:
        resume: Go on from `output`'s last checkpoint, with the settings that it began with. An interrupted
            run also goes on when it is given the same settings again.
        float32: Do without mixed precision.
        on_epoch: Called with each epoch's figures, once its checkpoint is written.
        settings: The fields of `Recipe`, such as `model="edge", epochs=30, size=320`.
    """
    output = Path(output)
    with (
        open_hardware(device, float32=float32) as hardware,
        # Whether it may be replaced depends on the run in it, which is safe to read only once it is claimed.
        claim_folder(output, overwrite=True) if hardware.leads else nullcontext(),
    ):
        stored = _run_to_resume(output, settings, resume, overwrite) if hardware.leads else None
        earlier, state = hardware.from_leader(stored) or (None, None)
        recipe = resumed_recipe(earlier, settings) if earlier else read_recipe(settings)
        if {recipe.start, recipe.teacher} & {output.resolve(), output.resolve() / MODEL_NAME}:
            raise InputError(f"{output} holds the model that this run learns from. Choose another folder.")
        source = None if isinstance(data, Dataset) else Path(data).resolve()
        refuse_inputs(output, [source, recipe.images, recipe.start, recipe.teacher])

        mirrors = earlier.joins_mirrors if earlier else True
        load = partial(load_dataset, images=recipe.images, bit_depth=recipe.bit_depth, mirrors=mirrors)
        dataset = data if isinstance(data, Dataset) else load(data)
        digest = _digest(dataset)
        if earlier and earlier.data_digest != digest:
            raise InputError(
                f"The training images or labels have changed since {output} began, so it can't be resumed. "
                f"Begin a new run from its weights with --start {output}, or replace it with --overwrite."
            )
        if recipe.start is None:  # Named in the run, so that it resumes whatever the default becomes.
            recipe = recipe.model_copy(update={"model": recipe.preset_for(len(dataset.train))})
        run = earlier or Run(
            data=source,
            images=recipe.images,
            data_digest=digest,
            recipe=recipe,
            joins_mirrors=mirrors,
            stretch=starting_stretch(recipe, dataset),
        )
        if run.finished:
            return run
        trainer = _Trainer(run, dataset.with_stretch(run.stretch), output, hardware)
        if state:
            trainer.restore(state)
        return trainer.fit(on_epoch)


def _run_to_resume(
    output: Path, settings: dict[str, Any], resume: bool, overwrite: bool
) -> tuple[Run, dict[str, Tensor] | None] | None:
    """The run that was asked for, or else an interrupted one that these very settings began."""
    if resume:
        return Run.load(output)
    if not overwrite and (output / CHECKPOINT_NAME).exists():
        run, state = Run.load(output)
        asked = read_recipe(settings)
        if asked.model_copy(update={"model": asked.model or run.recipe.model}) == run.recipe:
            return run, state
    refuse_existing(output, overwrite=overwrite)
    return None


def _digest(dataset: Dataset) -> str:
    labels = [(s.path.name, s.size, s.xyxy.tolist(), s.class_ids.tolist()) for s in dataset.train]
    return hashlib.sha256(repr((dataset.class_names, labels)).encode()).hexdigest()


class _Trainer:
    def __init__(self, run: Run, dataset: Dataset, output: Path, hardware: Hardware) -> None:
        self.run, self.dataset, self.output, self.hardware = run, dataset, output, hardware
        recipe = run.recipe
        if recipe.batch < hardware.world:
            raise InputError(f"A batch of {recipe.batch} can't be shared by {hardware.world} processes. Raise it.")
        if not any(len(sample.xyxy) for sample in dataset.train):
            raise InputError("No training image has a labelled object. Check that the labels lie with the images.")
        check_recall_goals(recipe.min_recall, dataset.class_names)
        for warning in audit(dataset).warnings if hardware.leads and not run.history else ():
            logger.warning(warning)
        samples, self.held_out = split_samples(dataset.train, recipe.hold_out, mirrors=run.joins_mirrors)
        if not any(len(sample.xyxy) for sample in samples):
            raise InputError("Too few training images have a labelled object. Label more of them.")

        start = starting_network(recipe, dataset)
        network = start.network
        framing = choose_framing(samples, recipe, start.card)
        self.batches = Batches(samples, framing, recipe, network.config.mixup, hardware.rank, hardware.world)
        self.card = ModelCard(
            preset=start.preset,
            class_names=dataset.class_names,
            channels=dataset.channels,  # type: ignore[arg-type]
            bit_depth=dataset.bit_depth,
            stretch=dataset.stretch,
            input_size=framing.input_size,
            scale=float(np.median(self.batches.images.scales)),
            cropped=framing.fixed_scale is not None,
            thresholds=(DEFAULT_THRESHOLD,) * len(dataset.class_names),
        )
        counts = class_counts(samples, len(dataset.class_names))
        self.calibrator = Calibrator(self.card, self.held_out, recipe.min_recall)
        if not run.history:
            run.keeps_best = bool((image_counts(self.held_out, len(counts))[counts > 0] >= MIN_IMAGES).all())
            run.luck = luck_in(self.held_out, len(counts))
            self._warn_of_recall_goals()
        self.learner = Learner(
            network,
            hardware,
            weights=class_weights(torch.from_numpy(counts)) if network.config.class_weights else None,
            teacher=load_teacher(recipe, dataset),
            freeze_norm=recipe.freeze_norm,
        )
        self.updater = Updater(network, recipe.learning_rate, len(self.batches), hardware.dtype, start.trained_part)
        self._say(
            f"Training {start.preset} on {len(samples)} images, with {len(self.held_out)} more held out, "
            f"{framing.describe()}, on the {hardware.device.type.upper()} in {str(hardware.dtype).split('.')[1]}."
        )

    def _say(self, message: str) -> None:
        if self.hardware.leads:
            logger.info(message)

    def _warn_of_recall_goals(self) -> None:
        """Say now what would otherwise come out only after hours."""
        names = self.card.class_names
        held = dict(zip(names, class_counts(self.held_out, len(names)).tolist(), strict=True))
        for name, recall in self.run.recipe.min_recall.items() if self.hardware.leads else ():
            if held[name] < (needed := objects_to_vouch(recall)):
                logger.warning(
                    f"{held[name]} object(s) of {name!r} are held out, and proving a recall of {100 * recall:g}% "
                    f"takes at least {needed}. Label more, or raise --hold-out."
                )

    def restore(self, state: dict[str, Tensor]) -> None:
        self.updater.restore(state)
        self._say(f"Resuming after epoch {len(self.run.history)}.")

    def fit(self, on_epoch: Callable[[Epoch], None] | None) -> Run:
        run, leads = self.run, self.hardware.leads
        self.batches.images.fill()
        steps = range(len(run.history) * self.batches.per_epoch, len(self.batches))
        batches = iter(DataLoader(self.batches, None, sampler=steps, num_workers=self.hardware.loader_workers))
        while len(run.history) < run.recipe.epochs and not self._stalled():
            epoch = self._epoch(len(run.history), batches)
            run.history.append(epoch)
            if leads:
                run.save(self.output, self.updater.state())
            self._say(epoch.describe(run.recipe.epochs))
            if on_epoch:
                on_epoch(epoch)
        run.finished = True
        if leads:
            self._finish()
        return self.hardware.from_leader(run)

    def _finish(self) -> None:
        """Complete the saved model's card, and score it."""
        run, val, network = self.run, self.dataset.val, load_model(self.output)[0].to(self.hardware.device)
        card, run.thresholds = self.calibrator.finally_for(network, self.batches.images.samples)
        looks = remember_looks(Detector.from_network(network, card), [sample.read for sample in self.dataset.train])
        save_model(self.output / MODEL_NAME, network, card.model_copy(update={"looks": looks}), overwrite=True)
        if val:
            run.validation = score(val, detect_all(network, card, val), card.class_names, card.thresholds)
        run.save(self.output)
        for doubt in doubts(run):
            logger.warning(doubt)

    def _stalled(self) -> bool:
        scored = [epoch for epoch in self.run.history if epoch.map50 and self.run.keeps_best]
        if scored and scored[-1].epoch - max(scored, key=lambda e: e.fitness).epoch >= self.run.recipe.patience:
            self._say(f"Stopping early: the held-out score hasn't risen in {self.run.recipe.patience} epochs.")
            return True
        return False

    def _epoch(self, index: int, batches: Iterator[tuple[Tensor, Targets]]) -> Epoch:
        started, epochs, hardware = time.process_time(), self.run.recipe.epochs, self.hardware
        own = islice(batches, count := self.batches.per_epoch)
        try:
            shown = progress(own, f"Epoch {index + 1} of {epochs}", total=count) if hardware.leads else own
            means = self.learner.run_epoch(shown, self.updater)
        except DivergedError as error:
            kept = f"{self.output} keeps the checkpoint of epoch {index}. " if index else ""
            raise DivergedError(f"{error} {kept}Train again with a lower learning rate, or in float32.") from error
        epoch = Epoch(epoch=index + 1, cpu_s=0, **means)
        interval = max(1, min(epochs // VALIDATIONS, VALIDATIONS, self.run.recipe.patience))
        if hardware.leads and (epochs - epoch.epoch) % interval == 0:
            self._validate(epoch)
        epoch.cpu_s = time.process_time() - started
        return hardware.from_leader(epoch)

    def _validate(self, epoch: Epoch) -> None:
        """Score the averaged weights on the held-out slice, and save them unless earlier ones were clearly better."""
        network = self.updater.average
        detections = detect_all(network, self.card, self.held_out)
        scores = score(self.held_out, detections, self.card.class_names)
        epoch.map50, epoch.map50_95 = scores.map50, scores.map50_95
        if self.run.would_keep(epoch):
            save_model(self.output / MODEL_NAME, network, self.calibrator(detections)[0], overwrite=True)
