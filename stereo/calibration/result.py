"""A calibration: its evidence, its verdict and its files."""

from dataclasses import dataclass
from functools import cached_property

from stereo.calibration.evidence import Evidence
from stereo.calibration.verdict import Verdict, judge
from stereo.support.files import PathLike, write_file


@dataclass(frozen=True, eq=False)
class Calibration(Evidence):
    """A usable rig. `verdict` says how good it is, and what would improve it."""

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict at the distance where the board was held, computed on first use."""
        return judge(self)

    def verdict_at(self, working_distance_m: float) -> Verdict:
        """Give the verdict with its depth error stated for another distance."""
        return judge(self, working_distance_m)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the rig file."""
        self.rig.save(path, overwrite=overwrite)

    def write_report(self, path: PathLike, *, verdict: Verdict | None = None, overwrite: bool = False) -> None:
        """Write one self-contained HTML page, with the verdict and plots of residuals and coverage."""
        from stereo.calibration.report import render_report  # Here, since Jinja is slow to load.

        write_file(path, render_report(self, verdict or self.verdict), overwrite=overwrite)
