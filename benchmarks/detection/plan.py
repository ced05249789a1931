"""Every training run of the benchmark, most telling first, and the data that each one uses."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from cabinets import cabinet_dataset

from detection.data import Dataset, load_dataset

CABINETS = ("colour", "stereo", "subtle-colour", "subtle-stereo")
SIZES = {"deeppcb": 320, "deeppcb-200": 320, "neu": 224, "neu-rare": 224, "neu-200": 224} | dict.fromkeys(CABINETS, 960)
SHORT, RESNET_EPOCHS = 10, 6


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
    crop = {"crop": 256} if data in CABINETS else {}
    return Planned(data, label or model, {"model": model, "epochs": 30, "size": SIZES[data]} | crop | settings)


def ablation(model: str, label: str, **switches: Any) -> Planned:
    return run("neu", model, f"short-{label}", epochs=SHORT, switches=switches)


def pruned(data: str) -> Planned:
    return Planned(data, "yolov8n-pruned", {"prune": 0.5, "epochs": 15}, {"start": f"{data}_yolov8n"})


PAPER_A = ("stride4", "dysample", "sdi", "dyhead_blocks", "dcn")
PAPER_B = ("channel_attention", "spatial_attention", "axial_attention", "enhancer", "divergence")
HEADLINE = ("yolov8n", "edge", "mobile", "improved-n", "mdcaf-n")
EDGE_CHANGES = {
    "edge": {},
    "edge-silu": {"activation": "silu"},
    "edge-plain-head": {"head": "plain"},
    "edge-csp": {"backbone": "csp"},
    "edge-pan": {"neck": "pan"},
    "edge-mobilenet": {"backbone": "mobilenetv4"},
    "edge-narrow": {"width": 0.125},
}
PLAN = [
    *(run(data, model) for model in HEADLINE for data in ("deeppcb", "neu")),
    run("deeppcb", "edge", "edge-float32", float32=True),
    run("deeppcb", "yolov8n", "short-baseline", epochs=SHORT),
    pruned("neu"),
    pruned("deeppcb"),
    *(ablation("edge", label, **switches) for label, switches in EDGE_CHANGES.items()),
    *(run(data, "edge", "edge-plain-head", switches={"head": "plain"}) for data in ("deeppcb", "neu")),
    *(run(data, model) for data in ("neu-200", "deeppcb-200") for model in ("yolov8n", "mobile")),
    run("neu-200", "edge"),
    run("neu-rare", "yolov8n", "no-repeats", repeat_rare=False),
    run("neu-rare", "yolov8n"),
    run("neu-rare", "mdcaf-n"),
    run("neu-rare", "yolov8n", "class-weights", switches={"class_weights": True}),
    *(run(data, "edge") for data in CABINETS),
    *(run(data, "edge", "edge-seed1", seed=1) for data in CABINETS[2:]),
    run("subtle-colour", "yolov8s", "yolov8-on-r50", epochs=RESNET_EPOCHS, switches={"backbone": "resnet50d"}),
    run("subtle-colour", "yolov8s", "yolov8-on-r50-long", switches={"backbone": "resnet50d"}),
    run("subtle-stereo", "dual-r50", epochs=RESNET_EPOCHS),
    *(run("neu", model, f"{model}-seed{n}", seed=n) for n in (1, 2) for model in ("yolov8n", "improved-n", "mdcaf-n")),
    ablation("yolov8n", "baseline"),
    *(run("neu", "yolov8n", f"short-baseline-seed{n}", epochs=SHORT, seed=n) for n in (1, 2)),
    ablation("yolov8n", "focaler-piou", box_loss="focaler_piou"),
    ablation("improved-n", "improved"),
    *(ablation("improved-n", f"improved-no-{name}", **{name: 0}) for name in PAPER_A),
    ablation("yolov8n", "mixup", mixup=0.15),
    ablation("mdcaf-n", "mdcaf"),
    *(ablation("mdcaf-n", f"mdcaf-no-{name}", **{name: 0}) for name in PAPER_B),
]


def open_data(name: str, data: Path, work: Path) -> Dataset | Path:
    """A set of `SIZES`. `data` holds the folders deeppcb and neu-det; simulated sets are rendered into `work`."""
    if name in CABINETS:
        subtle = name.startswith("subtle")
        folder = work / ("subtle-cabinets" if subtle else "cabinets")
        return cabinet_dataset(folder, with_stereo=name.endswith("stereo"), subtle=subtle)
    folder = data / ("deeppcb" if name.startswith("deeppcb") else "neu-det")
    if name in ("deeppcb", "neu"):
        return folder
    dataset = load_dataset(folder)
    shuffled = [dataset.train[i] for i in np.random.default_rng(0).permutation(len(dataset.train))]
    if name.endswith("-200"):
        return replace(dataset, train=tuple(shuffled[:200]))
    scratched = [sample for sample in shuffled if dataset.class_names.index("scratches") in sample.class_ids]
    dropped = set(scratched[len(scratched) // 10 :])
    return replace(dataset, train=tuple(sample for sample in dataset.train if sample not in dropped))
