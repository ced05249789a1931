"""Findings beside the simulator's truth."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detection.boxes import box_iou
from detection.inspection import Finding
from detection.site.comparing import CHANGE_LABELS
from stereo.depth import Rectification
from stereo.simulation import Defect, Scene, View

MIN_IOU = 0.5


@dataclass(frozen=True, eq=False)
class Outcome:
    """A finding and its true defect. A miss has no finding, and a false alarm no defect."""

    asset: str
    label: str
    finding: Finding | None = None
    defect: Defect | None = None
    true_position_in_rig_m: NDArray[np.float64] | None = None

    @property
    def position_error_m(self) -> float | None:
        """None unless a true defect was found and measured."""
        if self.finding is None or self.finding.position_in_rig_m is None or self.true_position_in_rig_m is None:
            return None
        return float(np.linalg.norm(self.finding.position_in_rig_m - self.true_position_in_rig_m))

    def __str__(self) -> str:
        if self.defect is None:
            return f"{self.finding}: a false alarm"
        true_size = "{:.0f} x {:.0f} mm".format(*np.multiply(self.defect.size_m, 1000))
        if self.finding is None:
            return f"{self.asset}, {self.label}, {true_size}: missed"
        if self.position_error_m is None:
            return str(self.finding)
        return f"{self.finding}: {1000 * self.position_error_m:.1f} mm from the true {self.defect.label} of {true_size}"


def compare(
    asset: str, findings: Iterable[Finding], scene: Scene, view: View, rectification: Rectification
) -> list[Outcome]:
    """Pair an asset's findings, best first, with the defects that their boxes overlap by half.

    A class must be the defect's own. A change against a baseline names none.
    """
    true_xyxy = rectification.boxes_to_rectified(rectification.names[0], view.xyxy)
    unclaimed = dict(zip(view.defects, true_xyxy, strict=True))
    outcomes = []
    for finding in sorted((each for each in findings if each.asset == asset), key=lambda each: -each.score):
        alike = [defect for defect in unclaimed if finding.label in (defect.label, *CHANGE_LABELS)]
        overlaps = {defect: box_iou(finding.xyxy[None], unclaimed[defect][None]).item() for defect in alike}
        best = max(overlaps, key=overlaps.__getitem__, default=None)
        if best is None or overlaps[best] < MIN_IOU:
            outcomes.append(Outcome(asset, finding.label, finding))
        else:
            del unclaimed[best]
            outcomes.append(Outcome(asset, finding.label, finding, best, scene.position_in_rig_m(best)))
    return outcomes + [Outcome(asset, defect.label, defect=defect) for defect in unclaimed]
