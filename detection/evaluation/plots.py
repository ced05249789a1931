"""An evaluation's plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from numpy.typing import ArrayLike

from detection.evaluation.results import Evaluation
from detection.evaluation.scores import area_under

_MAX_NAMED_CLASSES = 20
_CJK_FONTS = {"Microsoft YaHei", "Malgun Gothic", "PingFang SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei"}
_LOSSES = {"box": "box", "cls": "class", "dfl": "box distribution"}
_QUALITIES = {"iou": "IoU, training batches", "map50": "mAP50, held out", "map50_95": "mAP50-95, held out"}

Curves = Mapping[str, tuple[ArrayLike, ArrayLike]]


def _axes(title: str, x_label: str, y_label: str, size_in: tuple[float, float] = (6.4, 4.8)) -> tuple[Figure, Axes]:
    figure = Figure(size_in, dpi=110, layout="constrained")
    return figure, figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)


def _plot_curves(path: Path, curves: Curves, title: str, x_label: str, y_label: str) -> None:
    if not curves:
        return
    figure, axes = _axes(title, x_label, y_label)
    lines = [
        axes.plot(x, y, linestyle="-" if index < 10 else "--", marker="." if np.size(x) < 40 else "")[0]
        for index, (x, y) in enumerate(curves.values())
    ]
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    if len(curves) <= _MAX_NAMED_CLASSES:
        axes.legend(lines, list(curves), fontsize="small")
    figure.savefig(path)


def _plot_confusion(path: Path, evaluation: Evaluation) -> None:
    counts = evaluation.confusion
    shown = np.flatnonzero(np.r_[(counts.sum(axis=0) + counts.sum(axis=1))[:-1], 1])
    counts, names = counts[np.ix_(shown, shown)], np.array([*evaluation.card.class_names, "(nothing)"])[shown]
    side_in = min(30, 3.5 + 0.4 * len(names))
    figure, axes = _axes("Confusion at the model's thresholds", "reported as", "labelled as", (side_in, side_in))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour, fontsize="small")
    figure.savefig(path)


def _history_curves(history: Sequence[Mapping[str, float | None]], captions: Mapping[str, str]) -> Curves:
    curves = {}
    for key, caption in captions.items():
        if points := [(epoch.get("epoch"), epoch[key]) for epoch in history if epoch.get(key) is not None]:
            epochs, values = np.array(points, float).T
            curves[caption] = epochs, values
    return curves


def write_plots(evaluation: Evaluation, history: Sequence[Mapping[str, float | None]], folder: Path) -> None:
    """Write each plot for which there is data. Loss and IoU need the run's `history`."""
    precision = {
        f"{name} ({100 * row.map50:.1f})": (np.linspace(0, 1, 101), evaluation.coco.precision[0, :, index, 0])
        for index, (name, row) in enumerate(evaluation.by_class.items())
        if row.map50 is not None
    }
    roc = {f"{name} ({100 * area_under(c):.1f})": (c[0], c[1]) for name, c in evaluation.roc_curves.items()}
    # A class's name may hold dollar signs, or characters that matplotlib's own font lacks.
    fonts = ["DejaVu Sans", *sorted(_CJK_FONTS.intersection(fontManager.get_font_names()))]
    with matplotlib.rc_context({"text.parse_math": False, "font.family": fonts}):
        _plot_curves(folder / "pr.png", precision, "Precision and recall at IoU 0.5 (AP50)", "recall", "precision")
        rates = "share of images without the class that alarm", "share of images with the class that alarm"
        _plot_curves(folder / "roc.png", roc, "ROC by image (AUC)", *rates)
        _plot_curves(folder / "loss.png", _history_curves(history, _LOSSES), "Training loss", "epoch", "loss")
        _plot_curves(folder / "iou.png", _history_curves(history, _QUALITIES), "IoU and mAP", "epoch", "")
        _plot_confusion(folder / "confusion.png", evaluation)
