"""What a finished run has to tell: how much of each class it finds, and what can't be relied on."""

from detection.evaluation.scores import aligned
from detection.training.run import Counts, Run

POOR_RECALL = 0.5


def _cells(counts: Counts, images: int) -> list[str]:
    interval = "-".join(f"{100 * end:.0f}" for end in counts.recall_interval or ()) or "-"
    recall = "-" if counts.recall is None else f"{counts.recall:.0%}"
    alarms = counts.false_alarms
    return [f"{counts.found} of {counts.objects}", recall, interval, str(alarms), f"{alarms / images:.2f}"]


def summary(run: Run) -> str:
    """The validation scores, with a row for each class."""
    scores = run.validation
    if scores is None:
        return "\n".join(f"The threshold of {name} is {threshold}." for name, threshold in run.thresholds.items())
    lines = [f"On {scores.images} validation images: mAP50 {scores.map50:.1%}, mAP50-95 {scores.map50_95:.1%}."]
    if scores.classes:
        header = ["", "found", "recall", "(95%)", "false alarms", "an image"]
        table = aligned([header, *([name, *_cells(row, scores.images)] for name, row in scores.classes.items())])
        reasons = ["threshold, by the held-out images", *(run.thresholds[name] for name in scores.classes)]
        lines += [f"{row}  {reason}" for row, reason in zip(table, reasons, strict=True)]
    return "\n".join(lines)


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
    return found
