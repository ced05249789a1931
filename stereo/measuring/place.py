"""What is measured of a thing. These values are also stored, as part of a finding."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, GetPydanticSchema, with_config
from pydantic_core import core_schema


def _vector(length: int) -> GetPydanticSchema:
    """Hold a list of numbers as an array in Python."""
    numbers = core_schema.list_schema(core_schema.float_schema(), min_length=length, max_length=length)
    as_list = core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist, return_schema=numbers)
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_after_validator_function(np.array, numbers, serialization=as_list)
    )


Vector2 = Annotated[NDArray[np.float64], _vector(2)]
Vector3 = Annotated[NDArray[np.float64], _vector(3)]
Vector4 = Annotated[NDArray[np.float64], _vector(4)]
documented = with_config(ConfigDict(use_attribute_docstrings=True))


@documented
@dataclass(frozen=True, kw_only=True, eq=False)
class Place:
    """Where something lies, and how large it is. Each `interval` is half the width of a 95% interval."""

    method: Literal["surface", "surroundings", "unmeasurable"]
    """Whether depth came from the thing's own surface, or from the plane of the edges around it."""
    reason: str | None = None
    """Why it is unmeasurable."""
    extent: Literal["box", "foreground", "outline"] | None = None
    """What the size describes: the whole box, the box less margins of plain background, or a given outline."""
    position_in_rig_m: Vector3 | None = None
    """The centre of the visible surface: x right, y down, z forward from the rig's first camera."""
    position_interval_m: Vector3 | None = None
    distance_m: float | None = None
    """From the rig's first camera."""
    distance_interval_m: float | None = None
    size_m: Vector2 | None = None
    """Width and height along the surface."""
    size_interval_m: Vector2 | None = None
    relief_m: float | None = None
    """Its highest (positive) or deepest (negative) point, against the surface around it."""
    relief_interval_m: float | None = None
    length_m: float | None = None
    """Along a slender outline's centre line, with its branches. For a compact one, its longer extent."""
    length_interval_m: float | None = None
    width_m: float | None = None
    """The greatest width across that line, or the shorter extent."""
    width_interval_m: float | None = None
    area_m2: float | None = None
    """Inside its outline or, without one, inside the rim of a hollow or a bulge."""
    area_interval_m2: float | None = None
    volume_m3: float | None = None
    """Between a hollow or a bulge and the surface around it."""
    volume_interval_m3: float | None = None
    normal_in_rig: Vector3 | None = None
    """The surface's unit normal, facing the cameras."""
    normal_interval_rad: float | None = None
