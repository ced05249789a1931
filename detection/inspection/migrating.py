"""An archive's progress as version 1 stored it."""

from dataclasses import replace
from pathlib import Path

from detection.findings import stable_id, storable
from detection.inspection.detecting import Search
from detection.inspection.folders import Snapshot
from detection.inspection.recipe import InspectorRecipe
from detection.inspection.resuming import Outcome
from stereo.formats.media import walk

# Version 1 named its files after every setting, defaults included, and knew a recording by the files of these kinds.
_QUALITY = {"min_brightness": 50, "max_glare": 0.1, "max_blur_px": 2.5, "max_black": 0.6, "max_covered": 0.15}
_IMAGES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
_VIDEOS = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv"}


def recipe_signature(recipe: InspectorRecipe) -> str:
    rules = recipe.rules.model_dump(include={"version", "default", "classes", "tags"})
    return recipe.signature(rules | {"quality": _QUALITY | recipe.rules.quality.model_dump(exclude_unset=True)})


def files_signature(folder: Path) -> str:
    files = [file for file in walk(folder) if file.suffix.lower() in _IMAGES | _VIDEOS or file.name == "poses.json"]
    states = ((file.relative_to(folder).as_posix(), file.stat()) for file in sorted(files) if file.is_file())
    return stable_id(*((name, state.st_size, state.st_mtime_ns) for name, state in states))


def frames_counted(outcome: Outcome) -> int:
    """The frame sets that an outcome accounts for. Version 1 passed over some in silence."""
    assets = outcome.evidence.assets
    return sum(asset.frames_inspected + sum(problem.frames for problem in asset.problems) for asset in assets)


def migrated(outcome: Outcome, snapshot: Snapshot, search: Search) -> Outcome:
    """Bring the outcome of an unchanged recording to version 2. Its model was the one that `search` describes."""
    recording = storable(Path(snapshot.folder).name)
    evidence = replace(
        outcome.evidence,
        assets=tuple(replace(asset.from_version_1(), looked_for=search.defects) for asset in outcome.evidence.assets),
        findings=tuple(replace(finding, recording=recording) for finding in outcome.evidence.findings),
    )
    return Outcome.of(snapshot, evidence, outcome.alerts)
