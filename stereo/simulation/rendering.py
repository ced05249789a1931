"""What a camera sees of a scene: an image with blur and noise, exact depth, and exact boxes."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.geometry import Camera
from stereo.simulation.scene import Defect, Scene, Surface
from stereo.simulation.tracing import BLOCK, trace_surface

MIN_VISIBLE_SHARE = 0.4
_HIDDEN_BEHIND_M = 0.012


@dataclass(frozen=True, eq=False)
class View:
    """One simulated photo, and the truth about it."""

    image: NDArray[np.uint8]
    """(height, width, 3) RGB."""
    z_m: NDArray[np.float32]
    """(height, width) depth of the first opaque surface at each pixel's centre; NaN where there is none."""
    defects: tuple[Defect, ...]
    """Those of which at least 40% is in sight."""
    xyxy: NDArray[np.float64]
    """(defects, 4) their boxes in edge coordinates, hidden parts included."""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(defect.label for defect in self.defects)


def render(scene: Scene, camera: Camera, *, noise: float = 2.0, blur_px: float = 0.6, seed: int = 0) -> View:
    """Photograph a scene through any camera of its rig, raw or rectified.

    Args:
        noise: The sensor noise's standard deviation, in grey levels.
        blur_px: The lens blur's standard deviation.
        seed: Seeds the noise. Give each camera its own, or the noise itself will match.
    """
    width, height = camera.image_size
    side = scene.rays_per_side
    rays = _rays(camera.image_size, camera.lens, tuple(camera.matrix.flat), tuple(camera.distortion), side)
    light_seen = np.zeros((len(rays), 4), np.float32)
    z_m = np.full(len(rays), np.nan, np.float32)
    for surface in scene.surfaces:
        _add_surface(surface, scene, camera, rays, light_seen, z_m)

    exposure = cv2.resize(light_seen.reshape(height * side, -1, 4), (width, height), interpolation=cv2.INTER_AREA)
    exposure = cv2.transform(exposure, 255 * np.eye(3, 4) * np.array(scene.light.tint)[:, None])
    if blur_px > 0:
        exposure = cv2.GaussianBlur(exposure, (0, 0), blur_px)
    # The same in all channels, so that it keeps its strength in a grey copy of the image.
    grain = noise * np.random.default_rng(seed).standard_normal((height, width, 1), np.float32)
    image = np.clip(exposure + grain + 0.5, 0, 255).astype(np.uint8)

    z_m = np.ascontiguousarray(z_m.reshape(height * side, -1)[side // 2 :: side, side // 2 :: side])
    boxes = {defect: box for defect in scene.defects if (box := _visible_box(defect, scene, camera, z_m)) is not None}
    return View(image, z_m, tuple(boxes), np.array(list(boxes.values())).reshape(-1, 4))


@lru_cache(maxsize=5)
def _rays(
    image_size: tuple[int, int], lens: str, matrix: tuple[float, ...], distortion: tuple[float, ...], side: int
) -> NDArray[np.float32]:
    camera = Camera(image_size=image_size, lens=lens, matrix=np.reshape(matrix, (3, 3)), distortion=distortion)  # type: ignore[arg-type]
    xs, ys = ((np.arange(length * side) + 0.5) / side - 0.5 for length in image_size)
    return camera.unproject(np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)).astype(np.float32)


def _add_surface(
    surface: Surface,
    scene: Scene,
    camera: Camera,
    rays: NDArray[np.float32],
    light_seen: NDArray[np.float32],
    z_m: NDArray[np.float32],
) -> None:
    def in_texels(point_in_scene: NDArray[np.float64]) -> tuple[float, float, float]:
        x, y, z = (point_in_scene - surface.corner_m) / surface.texel_m
        return x - 0.5, y - 0.5, z

    scene_from_camera = (camera.camera_from_rig @ scene.rig_from_scene).inverse()
    texture = surface.texture
    texels_per_ray = np.linalg.norm(scene_from_camera.translation) / camera.matrix[0, 0] / surface.texel_m
    texels_per_ray /= scene.rays_per_side
    if texels_per_ray > 1.5:  # Detail finer than the rays would alias.
        texture = np.asarray(cv2.GaussianBlur(texture, (0, 0), 0.4 * texels_per_ray), np.float32)

    heights, ceilings = np.empty((0, 0, 1), np.float32), np.empty((0, 0), np.float32)
    if surface.height_m is not None:
        heights = (surface.height_m / np.float32(surface.texel_m))[..., None]
        nearby = cv2.dilate(heights, np.ones((3 * BLOCK + 1, 3 * BLOCK + 1), np.uint8), anchor=(BLOCK, BLOCK))
        ceilings = np.ascontiguousarray(nearby[::BLOCK, ::BLOCK], np.float32)

    eye, lamp = in_texels(scene_from_camera.translation), in_texels(np.array(scene.light.position_m))
    shading = (float(scene.light.ambient), float(scene.light.direct), float(surface.shininess))
    rotation = np.array(scene_from_camera.rotation, order="C")
    trace_surface(rays, rotation, eye, texture, heights, ceilings, lamp, shading, surface.texel_m, light_seen, z_m)


def _visible_box(defect: Defect, scene: Scene, camera: Camera, z_m: NDArray[np.float32]) -> NDArray[np.float64] | None:
    points = (camera.camera_from_rig @ scene.rig_from_scene).apply(defect.points_in_scene)
    edges = camera.project(points) + 0.5
    inside = ((edges >= 0) & (edges < camera.image_size)).all(axis=1)
    columns, rows = edges[inside].astype(int).T
    in_sight = z_m[rows, columns] > points[inside, 2] - _HIDDEN_BEHIND_M
    if in_sight.sum() < MIN_VISIBLE_SHARE * len(points):
        return None
    return np.clip([np.nanmin(edges, axis=0), np.nanmax(edges, axis=0)], 0, camera.image_size).ravel()
