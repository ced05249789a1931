"""The last step: findings go to the alerts' spool as they arise, and into the report."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from detection.alerts.spool import SpoolError
from detection.findings import Alert, Inspection, stable_id, storable
from detection.inspection.inspector import Inspector
from detection.inspection.judging import join
from detection.inspection.memory import Round
from detection.reporting.evidence import Evidence
from detection.reporting.folder import UnsavedError, write_output
from stereo.support.files import PathLike

if TYPE_CHECKING:
    from detection.alerts import Alerts

logger = logging.getLogger(__name__)

DEFAULT_TITLE = "Inspection report"
CHECKPOINT_S, CHECKPOINT_AFTER_NEWS_S = 60.0, 2.0


class Delivery:
    """Sends out what an inspection finds.

    An alert that can't be handed over, whatever the error, waits in memory, and never costs the report. With a site,
    a defect's alert waits until its visit is recorded, since only that tells whether it is news.
    """

    def __init__(
        self, output: PathLike, inspector: Inspector, title: str, alerts: "Alerts | None", round_: Round
    ) -> None:
        self._site, self._round = inspector.site, round_
        self._output, self._title, self._alerts = output, title, alerts
        self._rig = inspector.estimator and inspector.estimator.rig
        self._expected = inspector.rules.named_assets
        self._unsent: deque[Alert] = deque()
        self._raised: set[str] = set()
        self._refusal: str | None = None
        self._saved_s, self._saving_s, self._news = time.monotonic(), 0.0, False

    def send(self, alerts: Iterable[Alert], frames: int = 0) -> None:
        alerts = list(alerts)
        self._news |= bool(alerts)
        self._send([alert for alert in alerts if self._site is None or alert.kind != "finding"], frames)

    def _send(self, alerts: list[Alert], frames: int = 0) -> None:
        if self._alerts is None:
            return
        if frames:
            with suppress(Exception):  # It only feeds the heartbeat.
                self._alerts.count_frames(frames)
        self._raised |= {alert.id for alert in alerts}
        while self._unsent and self._hand_over(self._unsent[0]):
            self._unsent.popleft()
        self._unsent.extend([alert for alert in alerts if not self._hand_over(alert)])

    def _hand_over(self, alert: Alert) -> bool:
        assert self._alerts is not None
        try:
            self._alerts.send(alert)
        except Exception as error:
            refusal = str(error) if isinstance(error, SpoolError) else f"Sending an alert failed: {error!r}."
            if self._refusal is None:
                logger.warning("%s New alerts wait in memory.", refusal)
            self._refusal = refusal
            return False
        return True

    @property
    def all_spooled(self) -> bool:
        """Whether alerts are wanted, and every one so far is safe in their spool."""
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
        return self._write(self._recorded(parts), finished=finished)

    def _recorded(self, parts: list[Evidence]) -> Evidence:
        evidence = join(parts, self._expected)
        if self._site is not None:
            evidence, alerts = self._site.record(evidence, self._round)
            self._send([alert for alert in alerts if alert.id not in self._raised])
        return evidence

    def _write(self, evidence: Evidence, *, finished: bool) -> Inspection:
        dismissed = [one for one in evidence.apart if one.change not in ("gone", "not seen")]
        inspection = Inspection(
            title=self._title,
            written=datetime.now().astimezone().replace(microsecond=0),
            finished=finished,
            measured=self._rig is not None,
            scale_checked=self._rig.scale_check.checked_at if self._rig and self._rig.scale_check else None,
            frames_dropped=evidence.frames_dropped,
            site=storable(self._site.folder.name) if self._site else None,
            assets=evidence.assets,
            findings=tuple(finding for finding in evidence.findings if finding.severity is not None),
            equipment=tuple(finding for finding in evidence.findings if finding.severity is None),
            gone=tuple(one for one in evidence.apart if one.change == "gone"),
            not_seen=tuple(one for one in evidence.apart if one.change == "not seen"),
            dismissed=tuple(dismissed),
        )
        write_output(inspection, evidence, self._output)
        return inspection

    def finish(self, parts: list[Evidence], signature: str) -> Inspection:
        """Send the verdict on each asset, and write the report."""
        evidence = self._recorded(parts)
        waiting, self._unsent = self._unsent, deque()  # Each gets a last try, even behind one that always fails.
        self._send([*waiting, *(Alert.of_verdict(stable_id(signature, str(one)), one) for one in evidence.assets)])
        inspection = self._write(evidence, finished=True)
        if self._unsent:
            raise SpoolError(
                f"{self._refusal} {len(self._unsent)} alerts were not sent. Every finding is in {self._output}."
            )
        return inspection
