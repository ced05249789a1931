"""Times that the names of files, or lists beside them, give."""

import csv
import re
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")

MAX_SKEW_NS = 5_000_000  # as for cameras that share a trigger wire
SHARE_OF_GAP = 0.4  # Under half the time between frames, a neighbour can't pass for the partner.
_SHARE_OF_GAP_IN_TICKS = 0.01  # Stricter, where the unit is unknown and the numbers may be counts.
_NS = 10**9
_EPOCH = datetime(1970, 1, 1)
_UNIX_SECONDS = range(1_262_304_000, 2_208_988_800)  # 2010 to 2040
_CALENDAR = re.compile(
    r"(?<!\d)((?:19[89]|20\d)\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[-_ T]{0,2}| at )(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
    r"(?:[-_.,]?(\d{9}|\d{6}|\d{3}))?(?!\d)"
)
_UNIX = re.compile(r"(?<!\d)(\d{10})(?:\.(\d{1,9})|[-_]?(\d{9}|\d{6}|\d{3}))?(?!\d)")
_TICKS = re.compile(r"\d{7,}")
_CLOCK = re.compile(r"(?<!\d)[0-2]\d([-.:])[0-5]\d\1[0-5]\d(?!\d)")


@dataclass(frozen=True)
class Stamp:
    """A time in a name.

    Attributes:
        clock: "unix" and "calendar" count nanoseconds, the latter in an unknown zone. "ticks" have no known unit.
    """

    count: int
    clock: str
    span: tuple[int, int]

    @property
    def time(self) -> datetime | None:
        if self.clock == "calendar":
            return (_EPOCH + timedelta(microseconds=self.count // 1000)).astimezone()
        return unix_time(self.count) if self.clock == "unix" else None


def unix_time(count_ns: int) -> datetime | None:
    """None for a count that is no plausible time, such as one since a simulation or a computer started."""
    return (
        _EPOCH.replace(tzinfo=UTC) + timedelta(microseconds=count_ns // 1000)
        if count_ns // _NS in _UNIX_SECONDS
        else None
    )


def find_stamp(text: str) -> Stamp | None:
    """Read the time in a name such as `Image__2026-01-05__10-31-10`, `1403715273262142976` or `1767609070.25`."""
    if found := _CALENDAR.search(text):
        with suppress(ValueError):
            year, month, day, hour, minute, second = map(int, found.groups()[:6])
            seconds = (datetime(year, month, day, hour, minute, second) - _EPOCH) // timedelta(seconds=1)
            return Stamp(seconds * _NS + _fraction_ns(found[7]), "calendar", found.span())
    if (found := _UNIX.search(text)) and int(found[1]) in _UNIX_SECONDS:
        return Stamp(int(found[1]) * _NS + _fraction_ns(found[2] or found[3]), "unix", found.span())
    numbers = list(_TICKS.finditer(text))
    return Stamp(int(numbers[-1][0]), "ticks", numbers[-1].span()) if numbers else None


def _fraction_ns(digits: str | None) -> int:
    return int((digits or "").ljust(9, "0"))


def as_one_number(text: str) -> str:
    """Join the parts of a time in a name, so that none looks like a camera's number."""
    if (stamp := find_stamp(text)) and stamp.clock != "ticks":
        return f"{text[: stamp.span[0]]}_{stamp.count}_{text[stamp.span[1] :]}"
    return _CLOCK.sub(lambda found: found[0].replace(found[1], ""), text)


def moments(cameras: Mapping[str, Mapping[Item, str]]) -> dict[str, dict[Item, int]] | None:
    """Give names that differ by far less than a frame's time one time. None unless each has a time of its own."""
    stamps: dict[str, dict[Item, Stamp]] = {name: {} for name in cameras}
    for name, own in cameras.items():
        for item, text in own.items():
            if (stamp := find_stamp(text)) is None:
                return None
            stamps[name][item] = stamp
    if len(clocks := {stamp.clock for own in stamps.values() for stamp in own.values()}) != 1:
        return None
    gaps = [b - a for own in stamps.values() for a, b in pairwise(sorted(stamp.count for stamp in own.values()))]
    if 0 in gaps:
        return None
    if clocks == {"ticks"}:
        tolerance = _SHARE_OF_GAP_IN_TICKS * min(gaps, default=0)
    else:
        tolerance = min(MAX_SKEW_NS, SHARE_OF_GAP * min(gaps, default=_NS))
    starts: list[int] = []
    for count in sorted(stamp.count for own in stamps.values() for stamp in own.values()):
        if not starts or count - starts[-1] > tolerance:
            starts.append(count)
    return {
        name: {item: starts[bisect_right(starts, stamp.count) - 1] for item, stamp in own.items()}
        for name, own in stamps.items()
    }


def come_in_bunches(texts: list[str]) -> bool:
    """Whether many times lie far closer than the rest, as those of cameras that share a trigger do."""
    stamps = [stamp for text in texts if (stamp := find_stamp(text)) and stamp.clock != "ticks"]
    gaps = [b - a for a, b in pairwise(sorted({stamp.count for stamp in stamps}))]
    if len(gaps) < 2:
        return False
    usual = sorted(gaps)[len(gaps) * 9 // 10]
    return 3 * sum(gap < min(MAX_SKEW_NS, usual / 20) for gap in gaps) >= len(gaps)


def listed_files(folder: Path) -> list[Path]:
    """The images that EuRoC's `data.csv` lists for the `data` folder beside it."""
    return [folder / row[1].strip() for row in csv.reader(_lines(folder, "data.csv")) if row[1:] and row[0].isdecimal()]


def listed_times(folder: Path) -> dict[int, datetime]:
    """Each frame's time by its number, from KITTI's `timestamps.txt` beside a `data` folder."""
    stamps = enumerate(map(find_stamp, _lines(folder, "timestamps.txt")))
    return {number: time for number, stamp in stamps if stamp and (time := stamp.time)}


def _lines(folder: Path, name: str) -> list[str]:
    path = folder.parent / name
    return path.read_text("utf-8-sig", "replace").splitlines() if folder.name == "data" and path.is_file() else []
