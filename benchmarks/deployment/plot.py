"""Plot accuracy against milliseconds from the results of compare.py, one panel a data set."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

COLOURS = {"ours": "#1565c0", "peer": "#d84315"}
MARKERS = {"openvino-int8": "o", "openvino": "s", "openvino-default": "D", "onnxruntime": "^", "torch": "x"}


def draw_panel(axes, rows) -> None:
    rows = [row for row in rows if row["side"] == "peer" or row["variant"] == "openvino-int8"]
    rows.sort(key=lambda row: row["ms"])
    for index, (side, model) in enumerate(dict.fromkeys((row["side"], row["model"]) for row in rows)):
        own = [row for row in rows if (row["side"], row["model"]) == (side, model)]
        style = {"color": COLOURS[side]}
        if "map50" not in own[0]:
            axes.axvline(own[0]["ms"], linestyle=":", linewidth=0.8, **style)
            place = {"transform": axes.get_xaxis_transform(), "rotation": 90, "ha": "right", "va": "bottom"}
            axes.text(own[0]["ms"], 0.25 + 0.2 * (index % 2), model, fontsize=8, **place, **style)
            continue
        points = [(row["ms"], 100 * row["map50"]) for row in own]
        axes.plot(*zip(*points, strict=True), linewidth=0.6, **style)
        below = {"textcoords": "offset points", "rotation": 90, "ha": "center", "va": "top"}
        axes.annotate(model, points[0], (0, -7), fontsize=9, **below, **style)
        for row, point in zip(own, points, strict=True):
            axes.plot(*point, MARKERS[row["variant"]], **style)
    axes.set(xscale="log", xlabel="ms an image, one core", ylabel="mAP50")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(lambda ms, _: f"{ms:g}" if f"{ms:e}"[0] in "235" else "")
    axes.margins(0.12, 0.3)
    axes.grid(alpha=0.25, which="both")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="each is titled by its file's name")
    parser.add_argument("-o", "--output", type=Path, required=True)
    args = parser.parse_args()
    figure = Figure((8.5 * len(args.results), 5), dpi=110, layout="constrained")
    for index, path in enumerate(args.results, 1):
        draw_panel(figure.add_subplot(1, len(args.results), index, title=path.stem), json.loads(path.read_text()))
    keys = {"Rigsight": {"color": COLOURS["ours"]}, "Ultralytics": {"color": COLOURS["peer"]}}
    keys |= {variant: {"color": "grey", "marker": marker, "linestyle": ""} for variant, marker in MARKERS.items()}
    keys["int8 time only"] = {"color": "grey", "linestyle": ":"}
    figure.legend([Line2D([], [], **style) for style in keys.values()], keys, loc="outside lower center", ncols=4)
    figure.savefig(args.output)


if __name__ == "__main__":
    main()
