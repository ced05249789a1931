"""From a plane in disparity to metres along it."""

import numpy as np

from stereo.depth import DepthMap
from stereo.geometry.arrays import Floats, edges_to_centres

# What fills a box is taken to lie this far from an ellipse (0) towards a rectangle (1).
_SQUARENESS = 0.6


def surface_axes(normal: Floats) -> Floats:
    """The (..., 2, 3) directions across and down a surface: x and y, after the least turn that lays them on it."""
    inward = -normal
    halfway = (inward + np.array([0, 0, 1])) / (1 + inward[..., 2:])
    return np.asarray(np.eye(3)[:2] - inward[..., :2, None] * halfway[..., None, :])


class BoxesOnPlanes:
    """A row of parameters is a box's x1, y1, x2, y2, then a plane's level and its slope about `centre`.

    Attributes:
        height_m: The camera's distance from each plane.
        position: The centre of what fills each box, in the camera's frame.
        facing: The cosine of the angle at which that is seen.
    """

    def __init__(self, depth: DepthMap, centre: Floats, parameters: Floats) -> None:
        self._focal, self._principal = depth.camera.matrix.diagonal()[:2], depth.camera.matrix[:2, 2]
        self.focal_px = float(self._focal[0])
        self._corners = corners = edges_to_centres(parameters[:, :4]).reshape(-1, 2, 2)
        level, slope = parameters[:, 4:5], parameters[:, 5:]
        # Points X on the plane satisfy plane @ X = 1.
        self._plane = np.column_stack([slope * self._focal, 1 + slope @ (self._principal - centre)])
        self._plane *= level / (self._focal[0] * depth.baseline_m)
        self.height_m = 1 / np.linalg.norm(self._plane, axis=1)
        self.normal = -self._plane * self.height_m[:, None]
        self.axes = surface_axes(self.normal)
        self.sides_px = corners[:, 1] - corners[:, 0]
        self.position = self.centre(_SQUARENESS)
        self.facing = self.height_m / np.linalg.norm(self.position, axis=1) * (self.position[:, 2] > 0)

    def centre(self, squareness: float) -> Floats:
        """The centre of the shape on the surface that fills the box, from an ellipse (0) to a rectangle (1).

        Perspective moves it off the box's centre.
        """
        corners, origin = self._corners, self.meet(self._corners.mean(axis=1))
        walls = np.zeros((len(corners), 4, 3))  # The planes through the eye and each edge, facing outward.
        walls[..., :2] = np.tile(np.eye(2), (2, 1))
        walls[..., 2] = ((self._principal - corners) / self._focal).reshape(-1, 4)
        walls[:, :2] *= -1
        along = walls @ self.axes.mT
        # Least squares, damped, since a box can't fix the sides of a rectangle that shows askew by 45 degrees.
        system = np.concatenate([along, np.abs(along) * np.tile([[1, squareness], [squareness, 1]], (2, 1))], axis=2)
        solved = np.linalg.solve(system.mT @ system + 1e-4 * np.eye(4), -system.mT @ walls @ origin[..., None])
        return np.asarray(origin + (solved[:, :2].mT @ self.axes)[:, 0])

    def middle_doubts(self) -> list[Floats]:
        """A box doesn't say where on a tilted plane the middle lies: give two shifts of a standard deviation."""
        by_shape = self.centre(squareness=1) - self.centre(squareness=0)
        return [by_shape / 2, (self.position - self.meet(self._corners.mean(axis=1))) / 2]

    def meet(self, pixels: Floats) -> Floats:
        """Where the rays through pixels, one a plane or many for the only plane, meet it."""
        rays = np.column_stack([(pixels - self._principal) / self._focal, np.ones(len(pixels))])
        return np.asarray(rays / (rays * self._plane).sum(axis=1, keepdims=True))

    def on_surface(self, pixels: Floats) -> Floats:
        """(N, 2) metres from `position`, along the axes of the only plane."""
        return np.asarray((self.meet(pixels) - self.position) @ self.axes[0].T)

    def pixels_per_m(self, points: Floats) -> Floats:
        """(N, 2, 2): how far x and y in the image move for a step along each axis of the surface."""
        z = points[:, 2, None, None]
        along = self.axes[..., :2] - self.axes[..., 2:] * points[:, None, :2] / z
        return np.asarray((along * self._focal / z).mT)

    def size_m(self, power: int = 2) -> Floats:
        """The size, along the surface, of the ellipse (power 2) or the rectangle (power 1) that fills the box."""
        stretch = np.abs(self.pixels_per_m(self.position))
        unsheared = self.sides_px / stretch.diagonal(axis1=1, axis2=2).clip(1e-9)
        solved = (np.linalg.solve(stretch**power + 1e-6 * np.eye(2), self.sides_px[..., None] ** power))[..., 0]
        # Where the solution degenerates, it is held between half and all of the size without shear.
        return np.asarray(np.clip(solved, (unsheared / 2) ** power, unsheared**power) ** (1 / power))
