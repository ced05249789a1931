"""The public stereo sets with ground truth, and how a disparity map is scored on them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import stereo
from stereo.depth import fill_holes

SETS = ("middeval3q", "middlebury2001_2003", "kitti2015")

# The matcher's parameters were chosen on these scenes alone. Variants of one scene stay on the same side.
TUNING_SCENES = {"Adirondack", "Jadeplant", "Piano", "PianoL", "Playroom", "Shelves", "Teddy"}
TUNING_SCENES |= {"teddy", "tsukuba", "000001", "000021"}


@dataclass(frozen=True)
class Scene:
    name: str
    left: np.ndarray
    right: np.ndarray
    truth: np.ndarray  # NaN where unknown
    levels: int  # rounded up to a multiple of 16, which SGBM needs
    is_kitti: bool = False


def _read_pfm(path):
    _, size, scale, pixels = path.read_bytes().split(b"\n", 3)
    width, height = map(int, size.split())
    return np.frombuffer(pixels, "<f4" if float(scale) < 0 else ">f4").reshape(height, width)[::-1]


def _read_scene(folder):
    if (folder / "calib.txt").exists():
        names, truth = ("im0", "im1"), _read_pfm(folder / "disp0GT.pfm")
        levels = int(re.search(r"ndisp=\s*(\d+)", (folder / "calib.txt").read_text())[1])
    elif (folder / "info.txt").exists():
        scale, levels = map(int, (folder / "info.txt").read_text().split())
        names, truth = ("imL", "imR"), np.atleast_3d(stereo.read_image(folder / "groundtruth.png"))[..., 0] / scale
    else:
        names, truth, levels = ("image_2", "image_3"), stereo.read_image(folder / "disp_noc_0.png") / 256, 128
    left, right = (stereo.read_image(folder / f"{name}.png") for name in names)
    truth = np.where(np.isfinite(truth) & (truth > 0), truth, np.nan).astype(np.float32)
    return Scene(folder.name, left, right, truth, -(-levels // 16) * 16, is_kitti=names[0] == "image_2")


def read_scenes(folder: Path, split: str = "held-out") -> list[Scene]:
    """Read the "held-out", the "tuning" or "all" scenes of one set."""
    folders = sorted(path for path in folder.iterdir() if path.is_dir())
    return [
        _read_scene(path) for path in folders if split == "all" or (path.name in TUNING_SCENES) == (split == "tuning")
    ]


def score(disparity, scene):
    """Give percentages: wrong pixels after filling, density before it, and wrong pixels among those measured.

    A pixel is wrong past 2 px or, on KITTI, past both 3 px and 5% (its D1 measure).
    """
    known = np.isfinite(scene.truth)
    truth = scene.truth[known]
    wrong = np.abs(np.nan_to_num(fill_holes(disparity))[known] - truth) > (
        np.maximum(3, truth / 20) if scene.is_kitti else 2
    )
    measured = np.isfinite(disparity[known])
    return 100 * np.array([wrong.mean(), measured.mean(), wrong[measured].mean()])
