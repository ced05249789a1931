"""The two closed-form starts, before any refinement: python benchmarks/calibration/starts.py"""

from dataclasses import replace

import numpy as np
from simulated import BOARD, errors, observe
from tables import print_table

import stereo
from stereo.calibration.start import zhang
from stereo.calibration.start.factorisation import factorise
from stereo.calibration.start.linking import link_cameras
from stereo.geometry.homography import fit_homographies, poses_from_homographies

SEEDS = range(40)
POINTS = BOARD.points_m - BOARD.points_m.mean(axis=0)


def corrected(truth, matrices, camera_from_rig):
    """The homographies end on rays, so each start's matrices are corrections to the true ones."""
    poses = map(stereo.Pose.from_matrix, camera_from_rig)
    return stereo.Rig(
        {
            name: replace(camera, matrix=np.triu(camera.matrix @ matrix), camera_from_rig=pose)
            for (name, camera), matrix, pose in zip(truth.items(), matrices, poses, strict=True)
        }
    )


def both_starts(**settings):
    """Undistort with the true lenses, which neither start models."""
    truth, observations = observe(**settings)
    rays = [truth[name].unproject(observations.pixels[name]) for name in truth]
    homographies = np.array([fit_homographies(POINTS[:, :2], seen)[0] for seen in rays])
    matrices = [zhang.camera_matrix(views) for views in homographies]
    poses = np.array(
        [poses_from_homographies(np.linalg.solve(*pair)) for pair in zip(matrices, homographies, strict=True)]
    )
    links = link_cameras(poses, np.ones(poses.shape[:2], bool), POINTS, BOARD.symmetries, truth.names)
    factors = factorise(homographies, np.abs(POINTS).max())
    return (
        *errors(corrected(truth, matrices, links.camera_from_rig), truth),
        *errors(corrected(truth, factors.matrices, factors.camera_from_rig), truth),
        stereo.calibrate(observations, "brown").start == "factorisation",
    )


def rows():
    for cameras, noise_px in [(2, 0.0), (2, 0.3), (4, 0.3)]:
        runs = np.array([both_starts(cameras=cameras, views=15, noise_px=noise_px, seed=seed) for seed in SEEDS])
        medians = np.median(runs[:, :4], axis=0).round(6).tolist()
        yield [cameras, noise_px, *medians, f"{runs[:, 4].sum():.0f} of {len(runs)}"]


if __name__ == "__main__":
    measures = [f"{start} {measure}" for start in ("Zhang", "Factorised") for measure in ("focal px", "baseline mm")]
    print_table(["Cameras", "Noise px", *measures, "calibrate refines the factorised"], rows())
