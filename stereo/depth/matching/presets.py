"""The matcher's settings. They were chosen on the tuning scenes that benchmarks/depth names.

The networks know the searches as they are, so train them again after changing one.
"""

from typing import NamedTuple

from stereo.support.errors import InputError


class Penalties(NamedTuple):
    """What a path pays to change level, in census bits, and how steep the paths are."""

    step: int  # by one level
    jump: int  # by more, on an even surface
    edge_jump: int  # by more, across the strongest edge
    halving_edge: float  # the grey levels of an edge that halves a jump's cost
    slope_limit: int  # the most that a difference of slopes adds to a match's cost
    rise: int  # rows a column, of the rising path
    fall: int  # and of the falling one


class Costs(NamedTuple):
    penalties: Penalties
    centre_blur: int  # the sixteenths of a census's centre that come from its four neighbours
    dead_band: int  # in 256ths of a grey level: smaller differences give a fixed census bit


EVERY_OTHER_PIXEL = Costs(
    Penalties(step=5, jump=47, edge_jump=8, halving_edge=6.0, slope_limit=1, rise=1, fall=1),
    centre_blur=8,
    dead_band=50,
)
EVERY_PIXEL = Costs(
    Penalties(step=8, jump=80, edge_jump=10, halving_edge=4.0, slope_limit=4, rise=2, fall=3),
    centre_blur=3,
    dead_band=90,
)


class Preset(NamedTuple):
    every_pixel: bool  # after a search of every other row and column
    networks: tuple[str, ...]


PRESETS = {
    "fast": Preset(every_pixel=False, networks=("fast",)),
    "accurate": Preset(every_pixel=True, networks=("accurate", "accurate-voted")),
}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"{name!r} is not a preset. Use {' or '.join(map(repr, PRESETS))}.")
    return PRESETS[name]
