"""The matcher's settings. They were chosen on the tuning scenes that benchmarks/depth names."""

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


class Preset(NamedTuple):
    stride: int  # 2 smooths costs over every other row and column, still at every level
    penalties: Penalties
    centre_blur: int  # the sixteenths of a census's centre that come from its four neighbours
    dead_band: int  # in 256ths of a grey level: smaller differences give a fixed census bit
    margin_levels: int  # a later search tries the levels that the first found nearby, and this many on each side
    mutual_levels: float  # how far the two views' choices may differ
    smooth_edges: bool  # find the edges that cheapen jumps in a blurred image
    align_rows: bool
    vote: bool


PRESETS = {
    "fast": Preset(
        stride=2,
        penalties=Penalties(step=5, jump=47, edge_jump=8, halving_edge=6.0, slope_limit=1, rise=1, fall=1),
        centre_blur=8,
        dead_band=50,
        margin_levels=4,
        mutual_levels=2.25,
        smooth_edges=False,
        align_rows=False,
        vote=False,
    ),
    "accurate": Preset(
        stride=1,
        penalties=Penalties(step=8, jump=80, edge_jump=10, halving_edge=4.0, slope_limit=4, rise=2, fall=3),
        centre_blur=3,
        dead_band=90,
        margin_levels=6,
        mutual_levels=2.5,
        smooth_edges=True,
        align_rows=True,
        vote=True,
    ),
}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"{name!r} is not a preset. Use {' or '.join(map(repr, PRESETS))}.")
    return PRESETS[name]
