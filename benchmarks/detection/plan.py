"""Every training run of the benchmark, most telling first, and the data that each one uses."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from cabinets import cabinet_dataset

from detection.data import Dataset, load_dataset
from detection.training.recipe import FEW_LABELS, Recipe

CABINETS = ("colour", "stereo", "subtle-colour", "subtle-stereo")
SIZES = {"insulators": 640, "deeppcb": 320, "neu": 224, "deeppcb-200": 320, "neu-200": 224, "neu-rare": 224}
SIZES |= dict.fromkeys(CABINETS, 960)
FOLDERS = {"insulators": "insulators", "deeppcb": "deeppcb", "neu": "neu-det"}
RESNET_EPOCHS = 6
PLAIN = {name: getattr(Recipe(), name) for name in FEW_LABELS}
"""The recipe of large sets, for a small one."""


@dataclass(frozen=True)
class Planned:
    data: str
    label: str
    settings: dict[str, Any]
    uses: dict[str, str] = field(default_factory=dict)
    """Settings whose value is the folder of another planned run."""

    @property
    def name(self) -> str:
        return f"{self.data}_{self.label}"


def run(data: str, model: str, label: str = "", **settings: Any) -> Planned:
    crop = {"crop": 256} | PLAIN if data in CABINETS else {}
    return Planned(data, label or model, {"model": model, "epochs": 30, "size": SIZES[data]} | crop | settings)


def pruned(data: str) -> Planned:
    return Planned(data, "yolov8n-pruned", {"prune": 0.5, "epochs": 15}, {"start": f"{data}_yolov8n"})


def seeded(planned: Planned, seeds: int) -> list[Planned]:
    others = range(1, seeds)
    return [
        planned,
        *(Planned(planned.data, f"{planned.label}-seed{n}", planned.settings | {"seed": n}) for n in others),
    ]


PAPERS = ("yolov8n", "improved-n", "mdcaf-n")
PLAN = [
    *seeded(Planned("insulators", "default", {}), 3),
    *(each for model in PAPERS for each in seeded(run("insulators", model), 3)),
    *(run("insulators", model, f"{model}-long", epochs=90) for model in PAPERS),
    run("insulators", "dual-r50", epochs=4, crop=256),
    run("insulators", "dual-r50", "dual-r50-no-fem", epochs=4, crop=256, switches={"fem": False}),
    *(run("deeppcb", model) for model in (*PAPERS, "edge", "mobile")),
    run("deeppcb", "edge", "edge-float32", float32=True),
    *(each for model in PAPERS for each in seeded(run("neu", model), 3)),
    *(run("neu", model) for model in ("edge", "mobile")),
    *(run(data, "edge", "edge-plain-head", switches={"head": "plain"}) for data in ("deeppcb", "neu")),
    *map(pruned, ("deeppcb", "neu")),
    *(Planned(data, "default", {"epochs": 30, "size": SIZES[data]}) for data in ("deeppcb-200", "neu-200")),
    *(run(data, m, f"{m}-plain", **PLAIN) for data in ("deeppcb-200", "neu-200") for m in ("mobile", "yolov8n")),
    run("neu-rare", "yolov8n", "no-repeats", repeat_rare=False),
    run("neu-rare", "yolov8n"),
    run("neu-rare", "mdcaf-n"),
    run("neu-rare", "yolov8n", "class-weights", switches={"class_weights": True}),
    run("colour", "edge"),
    run("stereo", "edge", "edge-shared-stem", switches={"split_stem": False}),
    *seeded(run("subtle-colour", "edge"), 2),
    run("subtle-colour", "yolov8s", "yolov8-on-r50", epochs=RESNET_EPOCHS, switches={"backbone": "resnet50d"}),
    run("subtle-stereo", "dual-r50", epochs=RESNET_EPOCHS),
    *seeded(run("subtle-stereo", "edge", switches={"split_stem": True}), 2),
    *seeded(run("subtle-stereo", "edge", "edge-shared-stem", switches={"split_stem": False}), 2),
]


def open_data(name: str, data: Path, work: Path) -> Dataset | Path:
    """A set of `SIZES`. `data` holds the folders of `FOLDERS`; simulated sets are rendered into `work`."""
    if name in CABINETS:
        subtle = name.startswith("subtle")
        folder = work / ("subtle-cabinets" if subtle else "cabinets")
        return cabinet_dataset(folder, with_stereo=name.endswith("stereo"), subtle=subtle)
    folder = data / FOLDERS[name.split("-")[0]]
    if name in FOLDERS:
        return folder
    dataset = load_dataset(folder)
    shuffled = [dataset.train[i] for i in np.random.default_rng(0).permutation(len(dataset.train))]
    if name.endswith("-200"):
        return replace(dataset, train=tuple(shuffled[:200]))
    scratched = [sample for sample in shuffled if dataset.class_names.index("scratches") in sample.class_ids]
    dropped = set(scratched[len(scratched) // 10 :])
    return replace(dataset, train=tuple(sample for sample in dataset.train if sample not in dropped))
