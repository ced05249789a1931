"""What may differ when a simulated cabinet is seen again."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from stereo.geometry import Pose
from stereo.support.errors import InputError

MAX_GROWTH = 5.0


@dataclass(frozen=True, kw_only=True)
class Revisit:
    """A later visit to a cabinet, for `cabinet_scene`. Each is described against the first visit, not the last.

    Attributes:
        seed: Chooses the viewpoint, the lamp and the readings. Defects don't depend on it.
        move_m: The rig stands up to this far from where it first stood, in any direction.
        turn_rad: It is turned by up to this much, about any axis.
        new_lamp: Whether the light has another place, strength and colour. Even light only changes its strength.
        new_readings: Whether needles, displays and pilot lamps show something else.
        add: The labels of new defects. Each takes the sound bay nearest the middle that suits it.
        grow: By what factor each defect has grown, by its index in the first visit's `defects` followed by `add`.
        remove: The indices of the first visit's defects that were repaired.
    """

    seed: int = 1
    move_m: float = 0.15
    turn_rad: float = math.radians(15)
    new_lamp: bool = True
    new_readings: bool = False
    add: Sequence[str] = ()
    grow: Mapping[int, float] = field(default_factory=dict)
    remove: Collection[int] = ()

    def __post_init__(self) -> None:
        if not (0 <= self.move_m < math.inf and 0 <= self.turn_rad <= math.pi):
            raise InputError(f"move_m must be a length and turn_rad 0 to pi, not {self.move_m} and {self.turn_rad}.")
        if not all(0 < factor <= MAX_GROWTH for factor in self.grow.values()):
            raise InputError(f"A defect grows by a factor above 0 and up to {MAX_GROWTH:g}, not {dict(self.grow)}.")

    def new_rig_from_rig(self, random: np.random.Generator) -> Pose:
        """Draw the rig's motion."""
        axis, direction = (vector / np.linalg.norm(vector) for vector in random.normal(size=(2, 3)))
        turn_rad, move_m = random.uniform(size=2) * (self.turn_rad, self.move_m)
        return Pose.from_rotation_vector(turn_rad * axis, move_m * direction).inverse()
