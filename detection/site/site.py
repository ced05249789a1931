"""A site: the baselines of its assets, and all that their visits have shown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace as replace_fields
from pathlib import Path

from numpy.typing import ArrayLike

from detection.detections import Detections
from detection.findings import Alert, Finding, stable_id, storable
from detection.inspection.checking import Usable
from detection.inspection.memory import Claim, Compared, Round, Unknown
from detection.inspection.rules import Rules
from detection.reporting.evidence import Evidence
from detection.site import changes, deciding
from detection.site.comparing import CHANGE_LABELS
from detection.site.history import History
from detection.site.labelling import Labelled, write_labels
from detection.site.looking import Lookout
from detection.site.recording import Recorded, add_baseline
from detection.site.records import Decision, Kind
from detection.site.store import Store
from detection.views import Scope, View
from stereo.capture import as_source
from stereo.depth import DepthEstimator
from stereo.formats.images import Image
from stereo.mapping import Keyframe
from stereo.support.files import PathLike


class Site:
    """A folder of baselines, visits and decisions. Give it to an `Inspector` as a detector, alone or with others.

    Any number of threads and processes may use one site at once. A defect's id may be cut to its first characters.

    Args:
        create: Begin a site if the folder is new or empty.
    """

    scope = Scope(classes=CHANGE_LABELS, notices_unknown=True, needs_depth=True)

    def __init__(self, folder: PathLike, *, create: bool = False) -> None:
        self.folder = Path(folder).absolute()
        self.store = Store(self.folder, create=create)
        self._lookout: Lookout | None = None

    def __reduce__(self) -> tuple[type["Site"], tuple[Path]]:
        return type(self), (self.folder,)

    @property
    def assets(self) -> list[str]:
        """Those that have a baseline."""
        with self.store.reading() as records:
            return records.assets()

    def add_baseline(
        self,
        estimator: DepthEstimator,
        source: Iterable[Mapping[str, Image]],
        asset: str,
        *,
        rules: Rules | None = None,
        replace: bool = False,
    ) -> Recorded:
        """Record an asset in good order. A further visit adds views, and teaches what changes by design.

        Args:
            rules: For the limits of quality, and the tags.
            replace: Let this visit stand in place of the asset's views, zones and repairs so far.

        Raises:
            InputError: No frame set is fit to keep, or none lines up with the baseline so far. Nothing is stored.
        """
        name = deciding.checked_name(storable(asset), "An asset's name")
        return add_baseline(self.store, estimator, as_source(source), name, rules or Rules(), replace=replace)

    def detect(self, view: View) -> Detections:
        """Recognise the asset in one view, and give what differs from its baseline. Nothing is stored."""
        found = self._look()(Keyframe.of(view.depth, bit_depth=view.bit_depth), Claim(asset=""), None)
        return (
            found.changes if isinstance(found, Compared) else replace_fields(Detections.empty(), refusal=found.reason)
        )

    def defects(self, asset: str | None = None) -> list[Finding]:
        """Each defect as of its asset's latest visit, with those that are gone or dismissed."""
        found: list[Finding] = []
        with self.store.reading() as records:
            for name in records.assets_with_defects() if asset is None else [asset]:
                history = History.of(records, name)
                found += [course.finding(course.latest) for course in history.courses()] if history else []
        return found

    def decisions(self) -> list[Decision]:
        """Oldest first, with those that were undone."""
        with self.store.reading() as records:
            return records.decisions()

    def confirm(self, defect: str) -> Decision:
        """Say that a finding is real."""
        return self.judge("confirm", defect)

    def relabel(self, defect: str, label: str) -> Decision:
        """Say that a finding is real, and of this class."""
        return self.judge("relabel", defect, label=label)

    def dismiss(self, defect: str) -> Decision:
        """Say that a finding is a false alarm. That lasts until its spot changes again."""
        return self.judge("dismiss", defect)

    def accept(self, defect: str) -> Decision:
        """Make a finding's spot, as last seen, part of the baseline. The rest of that view is not accepted with it."""
        return self.judge("accept", defect)

    def judge(self, kind: Kind, defect: str, *, label: str | None = None, visit: str | None = None) -> Decision:
        """Any of the four above, or a "zone" around a finding. With `visit`, refuse if a later one has shown it."""
        with self.store.writing() as records:
            return deciding.judge(records, kind, defect, label=label, visit=visit)

    def mark_zone(self, asset: str, polygon: ArrayLike, view: int = 0) -> Decision:
        """Leave out a part that changes by design: (x, y) corners on the picture of one of the baseline's views."""
        with self.store.writing() as records:
            return deciding.mark_zone(records, asset, view, polygon)

    def undo(self, number: int | None = None) -> Decision:
        """Take back a decision: by default, the last on a finding or a zone."""
        with self.store.writing() as records:
            return deciding.undo(records, number)

    def write_labels(self, output: PathLike, *, overwrite: bool = False) -> Labelled:
        """Write the reviewed findings as a training set, with the false alarms as background."""
        return write_labels(self.store, output, overwrite=overwrite)

    # An inspection uses the rest, as its `Memory`.

    @property
    def signature(self) -> str:
        """Changes with any baseline."""
        with self.store.reading() as records:
            return stable_id(records.revision(), str(self.folder))

    def compare(self, usable: Usable, claims: Sequence[Claim]) -> list[Compared | Unknown]:
        """Compare a view with the baseline of each asset that it is said to show."""
        view, look = Keyframe.of(usable.view.depth, bit_depth=usable.view.bit_depth), self._look()
        return [look(view, claim, usable.sight.unseen) for claim in claims]

    def record(self, evidence: Evidence, round_: Round) -> tuple[Evidence, list[Alert]]:
        """Store a run's visits, and give its evidence with the changes, and the alerts for what is new or grown."""
        return changes.record(self.store, evidence, round_)

    def _look(self) -> Lookout:
        with self.store.reading() as records:
            revision = records.revision()
        if self._lookout is None or self._lookout.revision != revision:
            self._lookout = Lookout(self.store, revision)
        return self._lookout
