"""The fifth step: the verdict on an asset. A pass is earned, and anything in doubt stands against it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from detection.findings import Asset, Cause, Problem, Status
from detection.inspection.detecting import Search
from detection.inspection.tracking import Track
from detection.reporting.evidence import Evidence

_AT_RIM = Problem(
    cause="tag at rim",
    reason="Its tag showed only at the rim, so most of it may be out of view. Take a view with the tag further in.",
)


def _status(defective: bool, problems: Sequence[Problem], other_defects_looked_for: bool) -> Status:
    if defective:
        return "defective"
    if problems:
        return "not inspected"
    return "clean" if other_defects_looked_for else "nothing found"


def _worst(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


class Account:
    """What speaks for and against one asset, over one source's frame sets."""

    def __init__(self, asset: str, search: Search) -> None:
        self._asset, self._search = asset, search
        self._frames_inspected = 0
        self._problems: dict[Cause, Problem] = {}
        self._files: defaultdict[Cause, dict[str, None]] = defaultdict(dict)
        self._m_per_px: float | None = None
        self._unseen_share: float | None = None
        self._most_seen_together: Counter[str] = Counter()

    def add_view(self, *, inspected: bool, m_per_px: float | None, unseen_share: float | None) -> None:
        """Count a frame set that faced the asset and passed its checks."""
        self._frames_inspected += inspected
        self._m_per_px = _worst([self._m_per_px, m_per_px])
        self._unseen_share = _worst([self._unseen_share, unseen_share])

    def add_seen_together(self, tracks: Iterable[Track]) -> None:
        """Count what one viewpoint shows. Two viewpoints may show the same things, so their counts don't add up."""
        self._most_seen_together |= Counter(track.label for track in tracks if track.confirmed)

    def add_problem(self, problem: Problem) -> None:
        known = self._problems.get(problem.cause, replace(problem, frames=0))
        last_frame = problem.last_frame or known.last_frame
        self._problems[problem.cause] = replace(known, last_frame=last_frame, frames=known.frames + problem.frames)
        self._files[problem.cause].update(dict.fromkeys(problem.files))

    def verdict(self, tracks: Sequence[Track]) -> Asset:
        defects = [track for track in tracks if track.is_defect]
        problems = [replace(problem, files=tuple(self._files[cause])) for cause, problem in self._problems.items()]
        if undecided := next((track for track in defects if not track.confirmed), None):
            problems.append(self._unconfirmed(undecided))
        if self._frames_inspected:
            problems += self._missing(tracks)
        elif not self._problems:
            problems.append(_AT_RIM)
        return Asset(
            name=self._asset,
            status=_status(any(track.confirmed for track in defects), problems, self._search.notices_unknown),
            frames_inspected=self._frames_inspected,
            problems=tuple(problems),
            looked_for=self._search.defects,
            other_defects_looked_for=self._search.notices_unknown,
            m_per_px=self._m_per_px,
            unseen_share=self._unseen_share,
        )

    def _unconfirmed(self, track: Track) -> Problem:
        needed = self._search.rules.for_class(track.label).confirm_frames
        reason = (
            f"A possible {track.label} was seen in {track.seen} of the {needed} frame sets that confirm it, "
            "and too few others show that spot to rule it out."
        )
        return Problem(cause="unconfirmed", reason=reason, first_frame=track.best.frame)

    def _missing(self, tracks: Sequence[Track]) -> Iterator[Problem]:
        in_one_frame = (track for track in tracks if track.confirmed and not track.scene)
        placed = [track for track in in_one_frame if track.best.position_in_asset_m is not None]
        shown = Counter(track.label for track in placed) | self._most_seen_together
        for label, count in self._search.rules.expected_of(self._asset).items():
            if shown[label] < count:
                yield Problem(cause="missing", reason=f"It must show {count} of {label!r}, and showed {shown[label]}.")


def judged_again(asset: Asset, *, defective: bool) -> Asset:
    """Give an asset the status that its problems earn now."""
    return replace(asset, status=_status(defective, asset.problems, asset.other_defects_looked_for))


def not_inspected(asset: str, problem: Problem) -> Asset:
    return Asset(name=asset, status="not inspected", frames_inspected=0, problems=(problem,))


def join(parts: Sequence[Evidence], expected_assets: Iterable[str]) -> Evidence:
    """Put several sources' evidence together. An expected asset that none of them saw is not inspected."""
    verdicts: dict[str, list[Asset]] = {}
    for part in parts:
        for asset in part.assets:
            verdicts.setdefault(asset.name, []).append(asset)
    never_seen = Problem(cause="not seen", reason="The rules name it, but no tag or recording did.")
    for name in expected_assets:
        verdicts.setdefault(name, [not_inspected(name, never_seen)])
    return Evidence(
        assets=tuple(map(_together, verdicts.values())),
        findings=tuple({finding.id: finding for part in parts for finding in part.findings}.values()),
        crops={key: crop for part in parts for key, crop in part.crops.items()},
        views=tuple(view for part in parts for view in part.views),
        frames_dropped=sum(part.frames_dropped for part in parts),
        visits=tuple(visit for part in parts for visit in part.visits),
    )


def _together(verdicts: Sequence[Asset]) -> Asset:
    frames_inspected = sum(one.frames_inspected for one in verdicts)
    # One recording may face the asset that another only glimpsed.
    problems = [each for one in verdicts for each in one.problems if not (frames_inspected and each == _AT_RIM)]
    fullest = max(verdicts, key=lambda one: one.frames_inspected)
    return replace(
        fullest,
        status=_status(any(one.status == "defective" for one in verdicts), problems, fullest.other_defects_looked_for),
        frames_inspected=frames_inspected,
        problems=tuple(dict.fromkeys(problems)),
        m_per_px=_worst(one.m_per_px for one in verdicts),
        unseen_share=_worst(one.unseen_share for one in verdicts),
    )
