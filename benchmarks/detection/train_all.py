"""Train the planned runs that have no result yet, on one thread. An interrupted run resumes at its last epoch."""

import argparse
import fnmatch
import json
import logging
import time
from pathlib import Path

import cv2
import torch
from plan import PLAN, Planned, open_data

from detection.models import load_model
from detection.training import train
from detection.training.hardware import keep_freed_memory
from stereo.support.files import write_file

BY_NAME = {planned.name: planned for planned in PLAN}


def train_one(planned: Planned, data: Path, work: Path, device: str) -> dict:
    """Train one run, after those that it builds on, and return its figures."""
    for name in planned.uses.values():
        train_one(BY_NAME[name], data, work, device)
    folder, source = work / planned.name, open_data(planned.data, data, work)
    settings = planned.settings | {setting: work / name for setting, name in planned.uses.items()}
    epochs_now = []
    started = time.process_time()
    keep_freed_memory()  # As the command does.
    run = train(source, folder, resume=folder.exists(), device=device, on_epoch=epochs_now.append, **settings)
    outside_epochs_s = time.process_time() - started - sum(epoch.cpu_s for epoch in epochs_now)
    return {
        "settings": planned.settings,
        "parameters": sum(weight.numel() for weight in load_model(folder)[0].parameters()),
        "cpu_s": round(outside_epochs_s + sum(epoch.cpu_s for epoch in run.history)) if device == "cpu" else None,
        "best_epoch": run.best.epoch,
        **run.validation.model_dump(),
        "held_out_map50": {epoch.epoch: round(epoch.map50, 4) for epoch in run.history if epoch.map50 is not None},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds insulators, deeppcb and neu-det")
    parser.add_argument("work", type=Path, help="where the runs go")
    parser.add_argument("only", nargs="*", default=["*"], help="names of runs, or patterns such as 'neu_*'")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_name("results"))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)

    for name in (name for pattern in args.only for name in fnmatch.filter(BY_NAME, pattern)):
        result = args.results / f"{name}.json"
        if not result.exists():
            print(name, flush=True)
            figures = train_one(BY_NAME[name], args.data, args.work, args.device)
            write_file(result, json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    main()
