"""The matcher's settings. They were chosen on the tuning scenes that benchmarks/depth names."""

from typing import NamedTuple

from stereo.support.errors import InputError


class Penalties(NamedTuple):
    """What a path pays to change level, in census bits."""

    step: int  # by one level
    jump: int  # by more, on an even surface
    edge_jump: int  # by more, across the strongest edge
    halving_edge: float  # the grey levels of an edge that halves a jump's cost
    unseen: int  # the cost of a match outside the other image
    slope_limit: int  # the most that a difference of slopes adds to a match's cost
    rise: int  # rows a column, of the rising path
    fall: int


class Preset(NamedTuple):
    stride: int  # 2 smooths costs over every other row and column, still at every level
    penalties: Penalties
    centre_blur: int  # sixteenths of a census's centre that come from its four neighbours
    dead_band: int
    align_rows: bool
    mutual_levels: float  # how far the two views' choices may differ
    min_lead: int
    lead_side: int
    min_agreement: int
    agreement_side: int
    sure_agreement: int
    min_patch: int  # pixels
    patch_levels: float
    vote: int
    pinhole: int


PRESETS = {
    "fast": Preset(2, Penalties(5, 35, 8, 10.0, 10, 4, 1, 1), 8, 50, False, 1.5, 0, 9, 64, 19, 210, 80, 2.0, 0, 4),
    "accurate": Preset(
        1, Penalties(8, 70, 12, 10.0, 10, 4, 2, 3), 6, 50, True, 1.5, 0, 9, 64, 19, 210, 100, 2.0, 40, 4
    ),
}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"{name!r} is not a preset. Use {' or '.join(map(repr, PRESETS))}.")
    return PRESETS[name]
