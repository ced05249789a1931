"""What to tell the user once a capture is over: what was saved, where, and what comes next."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stereo.guidance.guide import Guide


@dataclass(frozen=True)
class Ending:
    headline: str
    details: tuple[str, ...]
    succeeded: bool


def finished(saved: int, folder: Path | None, guide: "Guide | None", rig_path: Path | None) -> Ending:
    details = [_what_was_saved(saved, folder)]
    if guide is None:
        return Ending("Finished.", tuple(details), succeeded=True)
    if rig_path:
        details.append(f"The rig is saved as {rig_path.resolve()}, with its report beside it.")
    headline = "Calibrated." if guide.done else "The views don't give a good calibration yet."
    details += [*guide.guidance.advice, *next_steps(saved, folder, guide, rig_path)]
    return Ending(headline, tuple(details), succeeded=guide.done)


def failed(error: BaseException, saved: int, folder: Path | None) -> Ending:
    cause = str(error) or "It was interrupted."
    return Ending("The capture stopped early.", (cause, _what_was_saved(saved, folder)), succeeded=False)


def next_steps(saved: int, folder: Path | None, guide: "Guide", rig_path: Path | None) -> list[str]:
    if rig_path:
        return [f'Next: record a scene, then run stereo depth SCENE --rig "{rig_path}" -o depth']
    if folder and saved and guide.calibration:
        return [f'Capture again, or use these as they are: stereo calibrate "{folder}" --board {guide.board}']
    return [] if guide.done else ["Capture again, and hold the board as the prompts say."]


def _what_was_saved(saved: int, folder: Path | None) -> str:
    if folder is None or not saved:
        return "Nothing was recorded."
    return f"{saved} frame set{' is' if saved == 1 else 's are'} saved in {folder.resolve()}."
