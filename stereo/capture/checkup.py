"""Try a rig of real cameras on the paths that an emulator can't prove."""

import tempfile
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from stereo.capture.frames import FrameSet
from stereo.capture.live import LiveSource
from stereo.capture.recorder import record
from stereo.capture.recording import Recording
from stereo.support.errors import CaptureError
from stereo.support.progress import progress

PAUSE_S = 0.5


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


def check_source(source: LiveSource, sets: int = 100) -> list[Check]:
    """Check settings, delivery, skew, freshness, recording and reconnection. A camera error ends the list."""
    checks: list[Check] = []
    try:
        for check in _checks(source, sets):
            checks.append(check)
    except CaptureError as error:
        checks.append(Check("cameras", False, str(error)))
    return checks


def _checks(source: LiveSource, sets: int) -> Iterator[Check]:
    for name, settings in source.settings.items():
        yield Check(f"settings of {name}", True, ", ".join(f"{key} {value}" for key, value in settings.items()))
    yield from _stream_checks(source, sets)

    time.sleep(PAUSE_S)
    asked_at = time.time()
    frames = source.snapshot()
    age_s = asked_at - min(info.host_time_s or 0 for info in frames.info.values())
    yield Check("fresh snapshot", age_s <= 0, f"arrived {-1000 * age_s:.0f} ms after the request")
    yield Check("recording", _survives_recording(frames), "one set written, read back and compared")

    before = dict(source.settings)
    source.reconnect()
    source.snapshot()
    changed = [f"{key} of {name}" for name in before for key in _changes(before[name], source.settings[name])]
    yield Check("reconnection", not changed, f"changed: {', '.join(changed)}" if changed else "settings restored")


def _stream_checks(source: LiveSource, sets: int) -> Iterator[Check]:
    started = time.perf_counter()
    skews, clock, repeats = [], None, set()
    checksums: dict[str, int] = {}
    for frames in progress(islice(source, sets), "Checking", sets):
        skews += [] if frames.skew_s is None else [1000 * frames.skew_s]
        clock = frames.clock
        for name, image in frames.items():
            checksum = zlib.crc32(np.ascontiguousarray(image[::8]).data)
            repeats |= {name} if checksums.get(name) == checksum else set()
            checksums[name] = checksum
    rate_hz, losses = sets / (time.perf_counter() - started), source.losses
    lost = f"{losses.dropped} dropped (missing {dict(losses.missing)}, damaged {dict(losses.failed)})"
    detail = f"{sets} sets at {rate_hz:.1f} a second, {lost if losses.dropped else 'none dropped'}"
    yield Check("delivery", not losses.dropped, detail)
    repeated = f"{', '.join(sorted(repeats))} repeated an image exactly: is it frozen, capped or saturated?"
    yield Check("live images", not repeats, repeated if repeats else "each differs from the one before")
    unknown = "unknown: these cameras give no timestamps"
    measured = skews and f"median {np.median(skews):.3f} ms, worst {max(skews):.3f} ms, on the {clock} clock"
    yield Check("skew", bool(skews), measured or unknown)


def _survives_recording(frames: FrameSet) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        record([frames], folder)
        [stored] = Recording(folder)
        return all(np.array_equal(stored[name], frames[name]) for name in frames)


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    # Automatic functions move their settings by themselves.
    moving = tuple(key.removesuffix("_auto") for key in before if key.endswith("_auto") and before[key] != "Off")
    return [key for key in before if before[key] != after.get(key) and not key.startswith(moving)]
