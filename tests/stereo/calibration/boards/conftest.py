import cv2
import numpy as np
import pytest

from stereo import Camera, Pose

SIZE = (480, 360)
_SUPERSAMPLING = 3


class Photographer:
    """Takes simulated photos of boards, and knows where their points truly lie."""

    def __init__(self, camera):
        self.camera = camera
        x, y = ((np.arange(side * _SUPERSAMPLING) + 0.5) / _SUPERSAMPLING - 0.5 for side in SIZE)
        self._rays = camera.unproject(np.stack(np.meshgrid(x, y), axis=-1)).astype(np.float32)

    def __call__(self, board, *, tilt=(0.3, -0.2), roll=0.1, fill=0.55, shift=(0, 0), blur_px=0.8, noise=1.5, gain=1.0):
        """Give an image and its true pixels. `fill` is the share of its width that the board's points would span."""
        span_m = np.ptp(board.points_m, axis=0).max()
        distance_m = span_m * self.camera.matrix[0, 0] / (fill * SIZE[0])
        pose = (
            Pose.from_rotation_vector([*tilt, 0], [shift[0] * span_m, shift[1] * span_m, distance_m])
            @ Pose.from_rotation_vector([0, 0, roll])
            @ Pose(np.eye(3), -board.points_m.mean(axis=0))
        )
        pixels_per_m = _SUPERSAMPLING * fill * SIZE[0] / span_m
        pattern, origin_m = board.pattern(pixels_per_m)
        pattern_from_plane = np.diag([pixels_per_m, pixels_per_m, 1.0])
        pattern_from_plane[:2, 2] = -np.array(origin_m) * pixels_per_m - 0.5
        pattern_from_ray = pattern_from_plane @ np.linalg.inv(pose.matrix[:3, [0, 1, 3]])
        hits = self._rays @ pattern_from_ray.T.astype(np.float32)
        places = np.where(hits[..., 2:] > 0, hits[..., :2] / hits[..., 2:], np.float32(-9))
        sharp = cv2.remap(pattern * np.float32(0.8) + 20, places, None, cv2.INTER_LINEAR, borderValue=110)
        light = cv2.GaussianBlur(cv2.resize(sharp, SIZE, interpolation=cv2.INTER_AREA), (0, 0), blur_px) * gain
        light += noise * np.random.default_rng(0).standard_normal(light.shape, np.float32)
        return np.clip(light + 0.5, 0, 255).astype(np.uint8), self.camera.project(pose.apply(board.points_m))


@pytest.fixture(scope="session")
def photograph():
    return Photographer(Camera(SIZE, [[450, 0, 241], [0, 450, 178], [0, 0, 1]], "brown", [-0.15, 0.03]))


@pytest.fixture(scope="session")
def fisheye_photograph():
    return Photographer(Camera(SIZE, [[170, 0, 241], [0, 170, 178], [0, 0, 1]], "fisheye", [-0.01, 0.005]))


@pytest.fixture(scope="session")
def error_px():
    def rms(board, pixels, truth):
        """The RMS distance of the seen points from the truth, in whichever of the board's orders fits."""
        return min(np.sqrt(np.nanmean(np.sum((pixels[order] - truth) ** 2, axis=1))) for order in board.symmetries)

    return rms
