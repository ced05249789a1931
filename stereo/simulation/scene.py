"""What the renderer draws: textured surfaces with relief, a lamp, and the truth about each defect."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stereo.geometry import Pose

OPACITY, GLOSS = 3, 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Surface:
    """A rectangle with relief, parallel to its scene's x-y plane and facing along -z."""

    corner_m: tuple[float, float, float]
    """The top-left edge, in the scene's frame."""
    texel_m: float
    texture: NDArray[np.float32]
    """(rows, columns, 5): red, green and blue, already multiplied by opacity; then opacity and gloss."""
    height_m: NDArray[np.float32] | None = None
    """(rows, columns), towards the viewer. None if flat."""
    shininess: float = 24.0


@dataclass(frozen=True, kw_only=True)
class Light:
    """One lamp, and the room's even light."""

    position_m: tuple[float, float, float] = (-0.3, -0.4, -1.0)
    """In the scene's frame."""
    ambient: float = 0.55
    direct: float = 0.45
    tint: tuple[float, float, float] = (1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Defect:
    """The exact truth about one defect."""

    label: str
    points_in_scene: NDArray[np.float64]
    """(N, 3) points that cover it evenly, out to its edges."""
    relief_m: float = 0.0
    """How far it stands out of (positive) or sinks into (negative) its surroundings."""
    on_glass: bool = False

    @property
    def position_in_scene_m(self) -> NDArray[np.float64]:
        """The middle of its extent, at its mean depth."""
        middle = (self.points_in_scene.min(axis=0) + self.points_in_scene.max(axis=0)) / 2
        return np.array([middle[0], middle[1], self.points_in_scene[:, 2].mean()])

    @property
    def size_m(self) -> tuple[float, float]:
        """Width and height along the panel."""
        width_m, height_m, _ = np.ptp(self.points_in_scene, axis=0)
        return float(width_m), float(height_m)


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """Surfaces from front to back, placed before a rig."""

    surfaces: tuple[Surface, ...]
    rig_from_scene: Pose
    light: Light = Light()
    defects: tuple[Defect, ...] = ()
    rays_per_side: int = 1
    """A pixel averages this many rays squared. Odd, so that one ray meets the pixel's centre."""

    def position_in_rig_m(self, defect: Defect) -> NDArray[np.float64]:
        """Where one of the scene's defects lies."""
        return self.rig_from_scene.apply(defect.position_in_scene_m)

    def moved(self, new_rig_from_rig: Pose) -> "Scene":
        """The same scene, after the rig has moved."""
        return replace(self, rig_from_scene=new_rig_from_rig @ self.rig_from_scene)
