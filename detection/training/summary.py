"""What a finished run has to tell: how much of each class it finds, and what can't be relied on."""

import math
from collections.abc import Iterator
from itertools import chain

from detection.evaluation.scores import aligned
from detection.training.run import Change, Counts, Run

POOR_RECALL = 0.5
_NOTABLE_LOSS = 0.05
"""The share of a class's objects, and at least two, that fine-tuning must lose to be warned of."""
_IMAGES = {"earlier": "earlier validation", "new": "new validation", "taught": "new training"}


def _cells(counts: Counts, images: int) -> list[str]:
    interval = "-".join(f"{100 * end:.0f}" for end in counts.recall_interval or ()) or "-"
    recall = "-" if counts.recall is None else f"{counts.recall:.0%}"
    alarms = counts.false_alarms
    return [f"{counts.found} of {counts.objects}", recall, interval, str(alarms), f"{alarms / images:.2f}"]


def _compared(change: Change, images: str) -> list[str]:
    before, after, rows = change.before, change.after, [["", "objects", "found", "false alarms"]]
    for name, now in after.classes.items():
        was = before.classes[name]
        rows.append(
            [name, str(now.objects), f"{was.found} -> {now.found}", f"{was.false_alarms} -> {now.false_alarms}"]
        )
    return ["", f"Before and after, on {after.images} {images} image(s):", *aligned(rows)]


def _harms(change: Change, images: str) -> Iterator[str]:
    for name, now in change.after.classes.items():
        was, where = change.before.classes[name], f"The new model is worse at {name!r} on the {images} images"
        if was.found - now.found >= max(2, _NOTABLE_LOSS * now.objects):
            yield f"{where}: it finds {now.found} of {now.objects}, where the former found {was.found}."
        more = now.false_alarms - was.false_alarms  # Counts of rare events vary by their root.
        if more > 2 * math.sqrt(now.false_alarms + was.false_alarms) and now.found - was.found < more / 2:
            yield f"{where}: it gives {now.false_alarms} false alarms, where the former gave {was.false_alarms}."


def summary(run: Run) -> str:
    """The validation scores, with a row for each class, and what fine-tuning changed."""
    changes = run.guard.changes if run.guard else {}
    return "\n".join(chain(_validation(run), *(_compared(change, _IMAGES[kind]) for kind, change in changes.items())))


def _validation(run: Run) -> list[str]:
    scores = run.validation
    if scores is None:
        return [f"The threshold of {name} is {threshold}." for name, threshold in run.thresholds.items()]
    lines = [f"On {scores.images} validation images: mAP50 {scores.map50:.1%}, mAP50-95 {scores.map50_95:.1%}."]
    if scores.mask_map50 is not None:
        lines.append(f"Outlines: mask mAP50 {scores.mask_map50:.1%}, mAP50-95 {scores.mask_map50_95:.1%}.")
    if scores.classes:
        header = ["", "found", "recall", "(95%)", "false alarms", "an image"]
        table = aligned([header, *([name, *_cells(row, scores.images)] for name, row in scores.classes.items())])
        reasons = ["threshold, by the held-out images", *(run.thresholds[name] for name in scores.classes)]
        lines += [f"{row}  {reason}" for row, reason in zip(table, reasons, strict=True)]
    return lines


def doubts(run: Run) -> list[str]:
    """A sentence for each thing that the mAP would hide."""
    found = [doubt for name, threshold in run.thresholds.items() if (doubt := threshold.doubt(name))]
    for name, counts in run.validation.classes.items() if run.validation else ():
        if counts.recall is None or counts.recall_interval is None:
            continue
        finds = f"The model finds only {counts.found} of the {counts.objects} {name!r} in the validation images"
        if (goal := run.thresholds[name].goal) is None:
            if counts.recall < POOR_RECALL:
                found.append(f"{finds}. Label more of them, or accept more false alarms with --min-recall.")
        elif goal.verdict != "unreachable" and counts.recall_interval[1] < goal.asked:
            found.append(f"{finds}, clearly under the {100 * goal.asked:g}% asked for. Don't rely on that recall.")
    if guard := run.guard:
        found += [harm for kind, change in guard.changes.items() for harm in _harms(change, _IMAGES[kind])]
        if not guard.replays_all:
            found.append(
                f"The data that {run.recipe.start} learnt from is not all at hand, so what it forgot is not all known. "
                "Give that data too, or compare the two models on it with `stereo-detect evaluate`."
            )
    return found
