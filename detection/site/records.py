"""What a site stores: facts and decisions. What changed is worked out from them, so their order of arrival is free."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, with_config

from detection.findings import Finding
from stereo.measuring.place import Vector3

Polygon = tuple[tuple[float, float], ...]
Anchor = Literal["poses", "tag", "view"]
Kind = Literal["baseline", "confirm", "relabel", "dismiss", "zone", "accept"]


@dataclass(frozen=True, kw_only=True)
class Decision:
    """Something that a person said about an asset.

    Attributes:
        number: Counts the site's decisions from 1.
        origin: Names the asset's frame. A baseline that lines up with no earlier one begins another, and a new history.
        undone: When it was taken back.
        sightings: By the id of each defect that it is about, the visit whose picture was judged.
        label: The class that a relabelling gives.
        views: The baseline views that it adds, or the one that its zone is drawn on.
        polygon: A zone, on that view's picture; or an accepted spot, in the whole view.
        anchor: What a baseline's frame is tied to.
        visit: The visit that a baseline was recorded from.
        replaces: Whether a baseline stands in place of the views, zones and repairs before it.
    """

    number: int = 0
    kind: Kind
    asset: str
    origin: str
    time: datetime
    undone: datetime | None = None
    sightings: dict[str, str] = field(default_factory=dict)
    label: str | None = None
    views: tuple[str, ...] = ()
    polygon: Polygon = ()
    anchor: Anchor | None = None
    visit: str | None = None
    replaces: bool = False

    def __str__(self) -> str:
        defects = ", ".join(self.sightings)
        what = {
            "baseline": f"{'replaced the baseline with' if self.replaces else 'recorded'} {len(self.views)} view(s)",
            "confirm": f"confirmed {defects}",
            "relabel": f"relabelled {defects} as {self.label}",
            "dismiss": f"dismissed {defects}",
            "zone": f"marked a zone{f' over {defects}' if defects else ''}",
            "accept": f"accepted {defects} into the baseline",
        }[self.kind]
        undone = f" Undone {self.undone:%Y-%m-%d %H:%M}." if self.undone else ""
        return f"Decision {self.number}, {self.time:%Y-%m-%d %H:%M}, {self.asset}: {what}.{undone}"


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True, kw_only=True)
class VisitRecord:
    """One source's look at one asset.

    Attributes:
        seen: By baseline view, a PNG file of the parts that it showed well enough.
        labels: What its other detectors could have reported. None if one doesn't say.
        classes: Those of the labels that a model was trained on.
    """

    id: str
    time: datetime
    seen: dict[str, bytes]
    labels: tuple[str, ...] | None
    classes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Pictures:
    """The files that show a sighting, by name.

    Attributes:
        view: Its view with depth, to compare later ones with.
        photo: The whole image.
        before: The close-up's window, as the visit `before_visit` showed it, or else the baseline.
        marked: All that was marked on the photo, under the defects' ids.
    """

    view: str
    photo: str
    close_up: str
    before: str
    before_visit: str | None = None
    marked: tuple[Finding, ...]

    @property
    def names(self) -> set[str]:
        return {self.view, self.photo, self.close_up, self.before}


@dataclass(frozen=True, kw_only=True, eq=False)
class Sighting:
    """A defect at one visit.

    Attributes:
        finding: It bears the defect's id.
        centre_m: In the asset's frame. It and `reach_m`, half the longer side, are known even if it is unmeasurable.
        differs: Whether the spot differed from the baseline.
        same_as: By earlier visit, whether the spot looks as it did then. Only pairs in doubt are compared.
        no_larger_than: An earlier visit whose picture already shows all that this one measures more.
        is_known_part: Whether an earlier picture shows it beside a known defect, whose outline has now come apart.
        pictures: None once a later sighting shows the same.
    """

    finding: Finding
    visit: str
    centre_m: Vector3
    reach_m: float
    differs: bool
    same_as: dict[str, bool] = field(default_factory=dict)
    no_larger_than: str | None = None
    is_known_part: bool = False
    pictures: Pictures | None

    @property
    def labels(self) -> set[str]:
        return {self.finding.label, *self.finding.other_labels}
