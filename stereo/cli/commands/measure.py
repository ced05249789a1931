"""`stereo measure`"""

from typing import Annotated

from stereo.cli.ends import ENDS_OPTION, parse_ends
from stereo.cli.shell import JsonFlag, RigOption, show


def measure(rig: RigOption, ends: Annotated[list[str], ENDS_OPTION], as_json: JsonFlag = False) -> None:
    """Measure the length between two points picked in raw photos."""
    pixels = parse_ends(ends)

    from stereo.depth import measure_length
    from stereo.geometry import Rig

    found = measure_length(Rig.load(rig), pixels)
    lines = [f"{1000 * found.length_m:.1f} +/- {1000 * found.interval_m:.1f} mm"]
    lines += [f"  An end at x {x:.3f}, y {y:.3f}, z {z:.3f} m" for x, y, z in found.ends_in_rig_m]
    result = {"length_m": found.length_m, "interval_m": found.interval_m, "ends_in_rig_m": found.ends_in_rig_m.tolist()}
    show(result, "\n".join(lines), as_json=as_json)
