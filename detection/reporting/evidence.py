"""Findings together with their pictures: all that a report is made from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import Self

from detection.findings import Asset, Finding, Inspection, Problem
from detection.reporting.pictures import Crop, View


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    assets: tuple[Asset, ...]
    findings: tuple[Finding, ...] = ()
    """Defects and equipment alike."""
    crops: dict[str, Crop] = field(default_factory=dict)
    views: tuple[View, ...] = ()
    frames_dropped: int = 0

    @classmethod
    def of_failure(cls, asset: str, problem: Problem) -> Self:
        return cls(assets=(Asset.judged(asset, False, 0, [problem]),))

    @classmethod
    def join(cls, parts: Sequence[Self], expected_assets: Iterable[str] = ()) -> Self:
        """Put several sources' evidence together. An expected asset that none of them saw is not inspected."""
        accounts: dict[str, list[Asset]] = {}
        for asset in chain.from_iterable(part.assets for part in parts):
            accounts.setdefault(asset.name, []).append(asset)
        unseen = Problem(cause="not seen", reason="Its tag was never seen.")
        for name in expected_assets:
            accounts.setdefault(name, [Asset.judged(name, False, 0, [unseen])])
        assets = [
            Asset.judged(
                name,
                any(asset.status == "defective" for asset in own),
                sum(asset.frames_inspected for asset in own),
                [problem for asset in own for problem in asset.problems],
            )
            for name, own in accounts.items()
        ]
        return cls(
            assets=tuple(assets),
            findings=tuple({finding.id: finding for part in parts for finding in part.findings}.values()),
            crops={key: crop for part in parts for key, crop in part.crops.items()},
            views=tuple(view for part in parts for view in part.views),
            frames_dropped=sum(part.frames_dropped for part in parts),
        )

    def inspection(self, title: str, scale_checked: datetime | None, *, finished: bool = True) -> Inspection:
        return Inspection(
            title=title,
            written=datetime.now().astimezone().replace(microsecond=0),
            finished=finished,
            scale_checked=scale_checked,
            frames_dropped=self.frames_dropped,
            assets=self.assets,
            findings=tuple(finding for finding in self.findings if finding.severity is not None),
            equipment=tuple(finding for finding in self.findings if finding.severity is None),
        )
