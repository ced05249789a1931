"""`measure_length` on real photos: calibrate on the even views, and measure the board's diagonals in the odd ones."""

import sys
from pathlib import Path

import numpy as np
from real_sets import SETS

import stereo

print("| Set | Lengths | Refused | Median error | Worst | Inside the 95% interval |\n" + "|---" * 6 + "|")
for name in ("opencv-samples", "i3dr-industrial", "mindvision-sbs", "sourishg-fisheye", "yl-3cam-hires"):
    photos = SETS[name]
    board, sets = (
        stereo.parse_board(photos.board),
        list(stereo.Recording(Path(sys.argv[1], photos.folder), split=photos.split)),
    )
    rig = stereo.calibrate(stereo.find_corners(sets[::2], board)).rig
    columns, true_m = board.inner_corners[0], np.linalg.norm(board.points_m[-1])
    errors_m, intervals_m, refused = [], [], 0
    for frames in sets[1::2]:
        corners = {camera: found for camera, image in frames.items() if (found := board.detect(image)) is not None}
        for diagonal in ([0, -1], [columns - 1, -columns]) if len(corners) > 1 else ():
            try:  # To whole pixels, as a person picks them.
                length = stereo.measure_length(
                    rig, {camera: found[diagonal].round() for camera, found in corners.items()}
                )
            except stereo.InputError:
                refused += 1
                continue
            errors_m.append(abs(length.length_m - true_m))
            intervals_m.append(length.interval_m)
    shares = f"{np.median(errors_m) / true_m:.2%} | {max(errors_m) / true_m:.2%}"
    print(f"| {name} | {len(errors_m)} | {refused} | {shares} | {np.less_equal(errors_m, intervals_m).sum()} |")
