"""Feed a source to a survey, so that nothing of it goes unaccounted for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from detection.findings import Alert, Problem, storable
from detection.inspection.folders import is_report_picture
from detection.inspection.inspector import Inspector
from detection.inspection.survey import Survey
from stereo.capture import FrameSet, Source, Unread
from stereo.geometry import Pose
from stereo.support.errors import CaptureError, InputError

_NAMED_IN_REASON = 3


def survey_source(
    inspector: Inspector,
    source: Source,
    survey: Survey,
    *,
    poses: Mapping[str, Pose] | None = None,
    inspected_apart: Collection[Path] = (),
) -> Iterator[list[Alert]]:
    """Yield each frame set's news. A source that fails, or has files that it could not read, leaves a problem.

    Args:
        inspected_apart: Folders and files within the source that are recordings of their own.
    """
    failures: list[Exception] = []

    def until_failure(sets: Iterator[FrameSet]) -> Iterator[FrameSet]:
        try:
            yield from sets
        except (CaptureError, InputError, OSError) as error:
            failures.append(error)

    guarded = source.through(until_failure)
    with closing(
        inspector.stream(guarded.with_poses(poses) if poses else guarded, survey.asset, recognise=not survey.is_named)
    ) as results:
        yield from map(survey.add, results)

    for error in failures:
        problem = Problem(
            cause="dead camera" if isinstance(error, CaptureError) else "unreadable", reason=storable(error)
        )
        yield survey.add_problem(problem) if source.live else survey.add_problem_of_all(problem)
    if unread := unread_files(source, inspected_apart):
        yield survey.add_problem_of_all(_unread_problem(unread))
    elif not source.live and (lost := source.losses.dropped - len(source.orphans)) > 0:
        reason = f"The source lost {lost} frame set(s)."
        yield survey.add_problem_of_all(Problem(cause="dead camera", reason=reason, frames=lost))


def unread_files(source: Source, inspected_apart: Collection[Path]) -> list[Unread]:
    """Those of a source that no frame set, whole or not, and no other recording accounts for."""
    apart = set(inspected_apart)
    return [
        one
        for one in source.unread
        if one.key is None and apart.isdisjoint([one.path, *one.path.parents]) and not is_report_picture(one.path)
    ]


def _unread_problem(unread: Sequence[Unread]) -> Problem:
    files = tuple(dict.fromkeys(storable(one.path) for one in unread))
    names: dict[str, list[str]] = {}
    for one in unread[:_NAMED_IN_REASON]:
        names.setdefault(one.reason, []).append(one.path.name)
    sentences = [f"{', '.join(own)}: {reason}" for reason, own in names.items()]
    opening = f"{len(files)} file(s) were not read, or not whole{', such as' * (len(unread) > _NAMED_IN_REASON)}:"
    return Problem(cause="not read", reason=storable(" ".join([opening, *sentences])), files=files)
