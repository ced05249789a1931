"""A training run, from a data set to a run folder."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detection.card import ModelCard
from detection.data import Dataset, audit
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
from detection.training.feeding import feed
from detection.training.hardware import Hardware, open_hardware
from detection.training.keeping import Keeper, inheriting, plan_guard
from detection.training.learner import DivergedError, Learner
from detection.training.looks import remember_looks
from detection.training.losses import class_weights
from detection.training.material import Material
from detection.training.optimiser import Updater
from detection.training.outlining import fit_outlines
from detection.training.recipe import read_recipe
from detection.training.run import CHECKPOINT_NAME, Epoch, Run, resumed_recipe
from detection.training.start import load_teacher, starting_network
from detection.training.summary import doubts
from detection.training.validation import Calibrator, detect_all, luck_in, score
from stereo.support.errors import InputError
from stereo.support.files import PathLike, claim_folder, refuse_existing, refuse_inputs
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

VALIDATIONS = 10
"""How often a run scores the held-out slice, and at least once in this many epochs."""


def train(
    data: PathLike | Dataset | Sequence[PathLike | Dataset],
    output: PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    float32: bool = False,
    workers: int | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
    **settings: Any,
) -> Run:
    """Train a detector, and write it to the folder `output`, which `Detector.load` takes.

    The checkpoint and the thresholds are chosen on a slice of the training split. The validation split is scored
    once, at the end.

    Args:
        data: One data set or several, whose classes are matched by name.
        resume: Go on from `output`'s last checkpoint, with the settings that it began with. An interrupted
            run also goes on when it is given the same settings again.
        float32: Do without mixed precision.
        workers: The processes that draw batches. By default, up to eight for a GPU and none for a CPU.
        on_epoch: Called with each epoch's figures, once its checkpoint is written.
        settings: The fields of `Recipe`, such as `model="edge", epochs=30, size=320`.
    """
    output = Path(output)
    with (
        open_hardware(device, float32=float32, workers=workers) as hardware,
        # Whether it may be replaced depends on the run in it, which is safe to read only once it is claimed.
        claim_folder(output, overwrite=True) if hardware.leads else nullcontext(),
    ):
        stored = _run_to_resume(output, settings, resume, overwrite) if hardware.leads else None
        earlier, state = hardware.from_leader(stored) or (None, None)
        recipe = resumed_recipe(earlier, settings) if earlier else inheriting(read_recipe(settings))
        if {recipe.start, recipe.teacher} & {output.resolve(), output.resolve() / MODEL_NAME}:
            raise InputError(f"{output} holds the model that this run learns from. Choose another folder.")
        given = _listed(data)
        paths = [each for each in given if isinstance(each, Path)]
        run = earlier or Run(
            data=given[0] if isinstance(given[0], Path) else None,
            images=recipe.images,
            recipe=recipe,
            joins_mirrors=True,
            guard=plan_guard(recipe, paths),
        )
        replayed = [source.path for source in run.guard.replays] if run.guard else []
        refuse_inputs(output, [*paths, *replayed, recipe.images, recipe.start, recipe.teacher])

        material = Material.gather(run, given)
        if earlier and earlier.data_digest != material.digest:
            raise InputError(
                f"The training images or labels have changed since {output} began, so it can't be resumed. "
                f"Begin a new run from its weights with --start {output}, or replace it with --overwrite."
            )
        run.data_digest = material.digest
        if not earlier:
            run.recipe = recipe.settled(len(material.dataset.train), hardware.world)
        if run.finished:
            return run
        trainer = _Trainer(run, material, output, hardware)
        if state:
            trainer.restore(state)
        return trainer.fit(on_epoch)


def _listed(data: PathLike | Dataset | Sequence[PathLike | Dataset]) -> list[Path | Dataset]:
    several = data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    if not several:
        raise InputError("There is no data set to train on. Give at least one.")
    return list(dict.fromkeys(each if isinstance(each, Dataset) else Path(each).resolve() for each in several))


def _run_to_resume(
    output: Path, settings: dict[str, Any], resume: bool, overwrite: bool
) -> tuple[Run, dict[str, Tensor] | None] | None:
    """The run that was asked for, or else an interrupted one that these very settings began."""
    if resume:
        return Run.load(output)
    if not overwrite and (output / CHECKPOINT_NAME).exists():
        run, state = Run.load(output)
        asked = read_recipe(settings)
        if asked.led_to(run.recipe) or inheriting(asked).led_to(run.recipe):
            return run, state
    refuse_existing(output, overwrite=overwrite)
    return None


class _Trainer:
    def __init__(self, run: Run, material: Material, output: Path, hardware: Hardware) -> None:
        recipe, dataset = run.recipe, material.dataset
        self.run, self.dataset, self.held_out = run, dataset, material.held_out
        self.output, self.hardware = output, hardware
        keeper = Keeper(run.guard, recipe.start, material, hardware.device) if run.guard and recipe.start else None
        self.keeper = keeper
        if recipe.batch < hardware.world:
            raise InputError(f"A batch of {recipe.batch} can't be shared by {hardware.world} processes. Raise it.")
        if not keeper and not any(len(sample.xyxy) for sample in dataset.train):
            raise InputError("No training image has a labelled object. Check that the labels lie with the images.")
        check_recall_goals(recipe.min_recall, dataset.class_names)
        for warning in audit(dataset).warnings if hardware.leads and not run.history else ():
            logger.warning(warning)
        replayed = material.learnt(replayed=True)
        samples = [*(keeper.lessons() if keeper else material.learnt(replayed=False)), *replayed]
        if len(samples) == len(replayed) or not (keeper or any(len(sample.xyxy) for sample in samples)):
            raise InputError("Too few training images have a labelled object. Label more of them.")

        start, outlined = fit_outlines(starting_network(recipe, dataset), recipe.outlines, samples, dataset.class_names)
        network = start.network
        keeps_framing = keeper and not (recipe.size or recipe.scale)
        framing = keeper.framing(samples) if keeper and keeps_framing else choose_framing(samples, recipe, start.card)
        self.batches = Batches(
            samples, framing, recipe, network.config.mixup, hardware.rank, hardware.world, bool(outlined), len(replayed)
        )
        self.card = ModelCard(
            preset=start.preset,
            class_names=dataset.class_names,
            channels=dataset.channels,  # type: ignore[arg-type]
            bit_depth=dataset.bit_depth or (keeper.card.bit_depth if keeper else None),
            stretch=dataset.stretch,
            input_size=framing.input_size,
            scale=float(np.median(self.batches.images.scales)),
            cropped=framing.fixed_scale is not None,
            outlined=outlined,
            thresholds=(DEFAULT_THRESHOLD,) * len(dataset.class_names),
        )
        if keeper and keeps_framing:
            self.card = self.card.model_copy(update=keeper.card.model_dump(include={"scale", "cropped"}))
        counts = class_counts(samples, len(dataset.class_names))
        self.calibrator = Calibrator(self.card, self.held_out, recipe.min_recall, keeper.card if keeper else None)
        if not run.history:
            shown = image_counts(self.held_out, len(counts))[counts > 0]
            run.keeps_best = bool(len(shown) and shown.min() >= MIN_IMAGES)
            run.luck = luck_in(self.held_out, len(counts))
            self._warn_of_recall_goals()
        unrehearsed = keeper.network if keeper and not keeper.guard.replays_all else None
        weights = class_weights(torch.from_numpy(counts)) if network.config.class_weights else torch.ones(len(counts))
        self.learner = Learner(
            network,
            hardware,
            weights=recipe.class_emphasis * weights,
            teacher=load_teacher(recipe, dataset) or unrehearsed,
            freeze_norm=recipe.freeze_norm or unrehearsed is not None,
        )
        self.updater = Updater(network, recipe, len(self.batches), hardware.dtype, start.trained_part)
        self._say(
            f"Training {start.preset} on {len(samples)} images, with {len(self.held_out)} more held out, "
            f"{framing.describe()}, on the {hardware.device.type.upper()} in {str(hardware.dtype).split('.')[1]}."
        )
        if keeper:
            keeper.guard.share = keeper.safe_share(network)
            self._say(keeper.describe())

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
        with closing(feed(self.batches, steps, self.hardware.loader_workers)) as batches:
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
        if (keeper := self.keeper) and (share := keeper.best_share(network, self.card)) < 1:
            network, keeper.guard.share = keeper.held_back(network, share), share
            self._say(f"Saving {share:.0%} of the change to the weights, which errs less than all of it.")
        card, run.thresholds = self.calibrator.finally_for(network, self.batches.images.samples)
        detector = Detector.from_network(network, card)
        readers = ([sample.read for sample in split] for split in (self.dataset.train, val))
        looks = keeper.looks(detector) if keeper else remember_looks(detector, *readers)
        save_model(self.output / MODEL_NAME, network, card.model_copy(update={"looks": looks}), overwrite=True)
        detections = detect_all(network, card, val)
        run.validation = score(val, detections, card.class_names, card.thresholds) if val else None
        if keeper:
            keeper.compare(network, card, detections)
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
        network, keeper = self.updater.average, self.keeper
        network = keeper.held_back(network, keeper.guard.share) if keeper else network
        detections = detect_all(network, self.card, self.held_out)
        if self.held_out:
            scores = score(self.held_out, detections, self.card.class_names)
            epoch.map50, epoch.map50_95 = scores.map50, scores.map50_95
            epoch.mask_map50, epoch.mask_map50_95 = scores.mask_map50, scores.mask_map50_95
        if self.run.would_keep(epoch):
            save_model(self.output / MODEL_NAME, network, self.calibrator(detections)[0], overwrite=True)
