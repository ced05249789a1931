"""Where findings go: to the spool as they arise, and into the report."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from detection.alerts.spool import SpoolError
from detection.findings import Alert, Inspection, stable_id
from detection.inspection.rules import Rules
from detection.reporting.evidence import Evidence
from detection.reporting.folder import UnsavedError, write_output
from stereo.geometry import Rig
from stereo.support.errors import InputError
from stereo.support.files import PathLike

if TYPE_CHECKING:
    from detection.alerts import Alerts

logger = logging.getLogger(__name__)

CHECKPOINT_S, CHECKPOINT_AFTER_NEWS_S = 60.0, 2.0


class Delivery:
    """Sends out what an inspection finds: alerts as they arise, and the report.

    Alerts that the spool refuses wait in memory, so that a full spool doesn't stop the inspection.
    """

    def __init__(self, output: PathLike, rig: Rig, rules: Rules, title: str, alerts: "Alerts | None") -> None:
        if Path(output).is_file():
            raise InputError(f"{output} is a file. Give the name of a folder to write into.")
        self._output, self._title, self._alerts = output, title, alerts
        self._scale_checked = rig.scale_check.checked_at if rig.scale_check else None
        self._expected = list(rules.tags.assets.values()) if rules.tags else []
        self._unsent: deque[Alert] = deque()
        self._raised: set[str] = set()
        self._refusal: SpoolError | None = None
        self._saved_s, self._saving_s, self._news = time.monotonic(), 0.0, False

    def send(self, alerts: Iterable[Alert], frames: int = 0) -> None:
        alerts = list(alerts)
        self._news |= bool(alerts)
        if self._alerts is None:
            return
        if frames:
            self._alerts.count_frames(frames)
        self._unsent += alerts
        self._raised |= {alert.id for alert in alerts}
        try:
            while self._unsent:
                self._alerts.send(self._unsent[0])
                self._unsent.popleft()
        except SpoolError as error:
            if self._refusal is None:
                logger.warning("%s New alerts wait in memory.", error)
            self._refusal = error

    @property
    def all_spooled(self) -> bool:
        """Whether there is a broker, and every alert so far is safe in its spool."""
        return self._alerts is not None and not self._unsent

    def catch_up(self, evidence: Evidence) -> None:
        """Raise the alert of any defect that Ctrl-C caught between tracking and sending."""
        self.send(Alert.of_finding(one) for one in evidence.findings if one.severity and one.id not in self._raised)

    def checkpoint(self, parts: Callable[[], list[Evidence]]) -> None:
        """Write a live run's report so far, in at most a tenth of its time."""
        started_s = time.monotonic()
        due_s = CHECKPOINT_AFTER_NEWS_S if self._news else CHECKPOINT_S
        if started_s - self._saved_s > max(due_s, 10 * self._saving_s):
            try:
                self.save(parts(), finished=False)
            except UnsavedError as error:
                logger.warning("%s The inspection goes on.", error)
            self._saved_s, self._saving_s, self._news = time.monotonic(), time.monotonic() - started_s, False

    def save(self, parts: list[Evidence], *, finished: bool) -> Inspection:
        evidence = Evidence.join(parts, self._expected)
        inspection = evidence.inspection(self._title, self._scale_checked, finished=finished)
        write_output(inspection, evidence, self._output)
        return inspection

    def finish(self, parts: list[Evidence], origin: str) -> Inspection:
        """Send the verdict on each asset, and write the report."""
        self.send(
            Alert(id=stable_id(origin, asset), kind="verdict", asset=asset.name, text=str(asset), detail=asset)
            for asset in Evidence.join(parts, self._expected).assets
        )
        inspection = self.save(parts, finished=True)
        if self._unsent:
            raise SpoolError(
                f"{self._refusal} {len(self._unsent)} alerts were not sent. Every finding is in {self._output}."
            )
        return inspection
