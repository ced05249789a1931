"""Solve one calibration with mrcal. peers.py runs this in the Python that has mrcal installed."""

import sys
import time

import mrcal
import numpy as np

problem = np.load(sys.argv[1])
pixels = problem["pixels"].swapaxes(0, 1)
usable = (~np.isnan(pixels[..., 0])).sum(axis=(2, 3)) >= 8
pixels, usable = pixels[usable.any(axis=1)], usable[usable.any(axis=1)]
view_and_camera = np.ascontiguousarray(np.argwhere(usable), np.int32)
weighted = np.concatenate([pixels[usable], np.ones((*pixels[usable].shape[:-1], 1))], axis=-1)
weighted[np.isnan(weighted[..., 0])] = -1
sizes, spacing = problem["sizes"].astype(np.int32), float(problem["spacing"])

started = time.process_time()
core, extrinsics, frames = mrcal.seed_stereographic(
    sizes, problem["focal"].tolist(), view_and_camera, weighted, spacing
)
state = {
    "extrinsics_rt_fromref": extrinsics,
    "frames_rt_toref": frames,
    "points": None,
    "observations_board": weighted,
    "indices_frame_camintrinsics_camextrinsics": np.column_stack([view_and_camera, view_and_camera[:, 1] - 1]),
    "observations_point": None,
    "indices_point_camintrinsics_camextrinsics": None,
    "imagersizes": sizes,
    "calibration_object_spacing": spacing,
}
# The poses first, then the whole lens with the board's warp and outlier rejection.
seeding = {"lensmodel": "LENSMODEL_STEREOGRAPHIC", "do_optimize_calobject_warp": False}
mrcal.optimize(intrinsics=core, do_optimize_intrinsics_core=False, do_apply_outlier_rejection=False, **seeding, **state)
count = int(problem["coefficients"])
# A rational model that starts at exactly zero has dependent columns.
intrinsics = np.hstack([core, np.random.default_rng(0).uniform(-1e-6, 1e-6, (len(core), count))])
result = mrcal.optimize(
    intrinsics=intrinsics, lensmodel=f"LENSMODEL_OPENCV{count}", calobject_warp=np.zeros(2), **state
)
cpu_s = time.process_time() - started

# mrcal's RMS is that of one coordinate.
rms_px = result["rms_reproj_error__pixels"] * np.sqrt(2)
np.savez(sys.argv[2], intrinsics=intrinsics, extrinsics=extrinsics, rms_px=rms_px, cpu_s=cpu_s)
