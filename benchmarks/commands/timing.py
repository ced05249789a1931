"""Wall time and peak memory of whole commands, start-up included, on a usual job and on ten times that. Linux only."""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Nothing heavy is imported here, because a command's peak memory counts that of its parent.
BOARD = "chessboard:9x6:25mm"
PEERS = Path(__file__).with_name("peers.py").resolve()


def repeated(source, count, target):
    """A folder of `count` images, or of that many for each camera."""
    for folder in [path for path in source.iterdir() if path.is_dir()] or [source]:
        (into := target / folder.relative_to(source)).mkdir(parents=True)
        for number, image in zip(range(count), itertools.cycle(sorted(folder.iterdir()))):
            shutil.copyfile(image, into / f"{number:06}{image.suffix}")
    return target


def labelled(folder):
    for image in list(folder.iterdir()):
        image.with_suffix(".txt").write_text("0 0.5 0.5 0.2 0.2\n1 0.2 0.3 0.1 0.1\n")
    (folder / "classes.txt").write_text("crack\ndent\n")


def measured(command, scratch, repeats=3):
    """The least wall time in seconds, and the peak memory in MB."""
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            started = time.perf_counter()
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, command
            runs.append((time.perf_counter() - started, usage.ru_maxrss / 1024))
    return min(runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that photos.py wrote")
    parser.add_argument("--photos", required=True, help="a folder of images to predict on")
    parser.add_argument("--model", required=True, help="our export for those")
    parser.add_argument("--peer", nargs=3, required=True, metavar=("PYTHON", "EXPORT", "SIZE"), help="Ultralytics'")
    parser.add_argument("--cabinet-model", required=True, help="an export of the demo's model")
    parser.add_argument("--only", nargs="*", help="names of commands")
    args = parser.parse_args()
    work = args.work.resolve()

    scratch = tempfile.TemporaryDirectory(dir=work)
    given, rig, yml = Path(scratch.name, "input"), ["--rig", work / "rig.json"], work / "rig.yml"
    ours, detect = (Path(sys.executable).with_name(name) for name in ("stereo", "stereo-detect"))
    opencv, ultralytics = [sys.executable, PEERS], [args.peer[0], PEERS]
    jobs = [  # The input, its usual count, our command and the peer's.
        (None, 0, [ours, "--help"], None),
        (None, 0, [ours, "board", BOARD, "-o", "out.pdf"], None),
        (None, 0, [ours, "convert", yml, "-o", "out.json"], None),
        ("boards", 15, [ours, "calibrate", given, "--board", BOARD], [*opencv, "calibrate", given, "out"]),
        ("cabinets", 5, [ours, "rectify", given, *rig, "-o", "out"], [*opencv, "rectify", given, yml, "out"]),
        (
            "cabinets",
            5,
            [ours, "depth", given, *rig, "--near", "0.5m", "-o", "out"],
            [*opencv, "depth", given, yml, "0.5", "out"],
        ),
        ("cabinets", 5, [ours, "check", given, *rig], None),
        ("labelled", 2000, [detect, "audit", given], None),
        (
            args.photos,
            50,
            [detect, "predict", given, "--model", args.model, "-o", "out"],
            [*ultralytics, "predict", given, *args.peer[1:], str(given / "out")],
        ),
        ("cabinets", 5, [detect, "inspect", given, *rig, "--model", args.cabinet_model, "-o", "out"], None),
    ]
    print("| Command | Images or pairs | s | MB | Peer s | Peer MB | Speed x peer |\n" + "|---" * 7 + "|")
    for source, usual, command, peer in jobs:
        for count in sorted({usual, 10 * usual}) if command[1] in (args.only or command) else ():
            shutil.rmtree(given, ignore_errors=True)
            if source:
                repeated(work / source, count, given)
            if source == "labelled":
                labelled(given)
            seconds, memory = measured(command, scratch.name)
            peer_seconds, peer_memory = measured(peer, scratch.name, 2) if peer else (0, 0)
            beside = f"{peer_seconds:.2f} | {peer_memory:.0f} | {peer_seconds / seconds:.1f}" if peer else " | | "
            print(f"| `{command[1]}` | {count or ''} | {seconds:.2f} | {memory:.0f} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
