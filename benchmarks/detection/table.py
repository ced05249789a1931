"""Rewrite the tables in README.md from the files in results/."""

import json
import re
from pathlib import Path

from plan import PLAN, SIZES

from stereo.support.files import write_file

HERE = Path(__file__).parent
TITLES = {
    "insulators": "Insulators",
    "deeppcb": "DeepPCB",
    "neu": "NEU-DET",
    "neu-200": "NEU-DET, 200 training images",
    "deeppcb-200": "DeepPCB, 200 training images",
    "neu-rare": "NEU-DET, with nine in ten training images that hold `scratches` dropped",
    "colour": "Simulated cabinets, colour input",
    "stereo": "Simulated cabinets, stereo input",
    "subtle-colour": "Simulated cabinets in even light, colour input",
    "subtle-stereo": "Simulated cabinets in even light, stereo input",
}


def table(data: str) -> list[str]:
    labels = [planned.label for planned in PLAN if planned.data == data]
    files = {label: HERE / "results" / f"{data}_{label}.json" for label in ("ultralytics", *labels)}
    results = {label: json.loads(file.read_text()) for label, file in files.items() if file.exists()}
    lines = [f"### {TITLES[data]}, {SIZES[data]} px", ""]
    if results:
        classes = sorted(next(iter(results.values()))["ap50"])
        rows = [["Run", "mAP50", "mAP50-95", "CPU minutes", *classes], ["---", *["--:"] * (3 + len(classes))]]
        for label, result in results.items():
            totals = [f"**{100 * result[key]:.1f}**" for key in ("map50", "map50_95")]
            by_class = [f"{100 * result['ap50'][name]:.1f}" for name in classes]
            name = f"Ultralytics {result['version']} YOLOv8n" if label == "ultralytics" else f"`{label}`"
            rows.append([name, *totals, f"{result['cpu_s'] / 60:.1f}" if result["cpu_s"] else "GPU", *by_class])
        lines += [*(f"| {' | '.join(row)} |" for row in rows), ""]
    if missing := [f"`{label}`" for label in labels if label not in results]:
        lines += [f"Not run: {', '.join(missing)}.", ""]
    return lines


def main() -> None:
    readme, tables = HERE / "README.md", "\n".join(line for data in TITLES for line in table(data))
    between = re.compile(r"(?<=<!-- tables -->\n).*(?=<!-- end of tables -->)", re.DOTALL)
    write_file(readme, between.sub(f"\n{tables}\n", readme.read_text(encoding="utf-8")), overwrite=True)


if __name__ == "__main__":
    main()
