"""The report as an HTML page that needs no network.

`templates/report.html` includes one template for each section. All of them see the same `Row`s and `Photo`s.
"""

import base64
import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import jinja2

from detection.findings import Asset, Change, Finding, Inspection, Severity, Status
from detection.reporting import wording
from detection.reporting.charts import size_chart
from detection.reporting.evidence import Evidence
from detection.reporting.markers import Badge, place_badges, shaded_polygons, svg_path
from detection.reporting.pictures import Crop, DepthGrid, Overview, outline_in_image, outline_in_rig

PICTURES_FOLDER = "pictures"
MOST_EMBEDDED_BYTES = 12 * 2**20
"""More pictures than this go beside the page, which would be too large to mail or to open on a phone."""
MOST_CLOUDS = 40
MOST_SHOWN_AT_ONCE = 500
"""A page with more rows and photos than this shows them in portions."""

_RANKS = {None: 0} | {severity: rank for rank, severity in enumerate(get_args(Severity), 1)}


@dataclass(frozen=True, eq=False)
class Row:
    """A finding, and the number that it has in tables and on photos."""

    number: int
    finding: Finding
    crop: Crop | None

    @property
    def kind(self) -> str:
        return self.finding.severity or "equipment"

    @property
    def rank(self) -> int:
        return _RANKS[self.finding.severity]


class Card(NamedTuple):
    """A defect with its history, and the number of its row if it has one."""

    finding: Finding
    crop: Crop | None
    number: int | None = None


@dataclass(frozen=True, eq=False)
class Mark:
    row: Row
    path: str
    badge: Badge


@dataclass(frozen=True, eq=False)
class Photo:
    """An overview with all that is drawn on it."""

    number: int
    overview: Overview
    marks: list[Mark]
    unseen_path: str | None
    cloud: dict[str, Any] | None


@dataclass(frozen=True)
class Page:
    html: str
    pictures: dict[str, bytes]
    """The files that it needs in `PICTURES_FOLDER`, named by their contents. A small report needs none."""


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _embedded(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{_base64(jpeg)}"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or ""),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_templates.globals |= {"say": wording, "embedded": _embedded, "size_chart": size_chart}
_templates.filters |= {"millimetres": wording.millimetres, "metres": wording.metres, "words": wording.words}


def render_page(inspection: Inspection, evidence: Evidence) -> Page:
    defects = sorted(inspection.findings, key=lambda finding: (not finding.is_news, -_RANKS[finding.severity]))
    rows = [
        Row(number, finding, evidence.crops.get(finding.id))
        for number, finding in enumerate([*defects, *inspection.equipment], 1)
    ]
    assets = sorted(inspection.assets, key=lambda asset: get_args(Status).index(asset.status))
    photos = _photos(evidence.views, assets, rows)
    photos_of, labels_of = defaultdict(list), defaultdict[str, Counter[str]](Counter)
    for photo in photos:
        photos_of[photo.overview.asset].append(photo)
    for finding in defects:
        labels_of[finding.asset][finding.label] += 1

    news = [Card(row.finding, row.crop, row.number) for row in rows if row.finding.is_news]
    news += [Card(one, evidence.crops.get(one.id)) for one in (*inspection.not_seen, *inspection.gone)]
    known = [Card(row.finding, row.crop, row.number) for row in rows if row.finding.change == "unchanged"]
    set_aside = [Card(one, evidence.crops.get(one.id)) for one in inspection.dismissed]
    pictures: dict[str, bytes] = {}

    def linked(jpeg: bytes) -> str:
        name = f"{hashlib.blake2b(jpeg, digest_size=12).hexdigest()}.jpg"
        pictures[name] = jpeg
        return f"{PICTURES_FOLDER}/{name}"

    picture_bytes = sum(len(photo.overview.photo) for photo in photos)
    picture_bytes += sum(len(row.crop.photo) + len(row.crop.depth or b"") for row in rows if row.crop)
    crops = [card.crop for card in (*news, *known, *set_aside) if card.crop]
    picture_bytes += sum(len(crop.photo) + len(crop.before or b"") for crop in crops)
    self_contained = picture_bytes <= MOST_EMBEDDED_BYTES
    html = _templates.get_template("report.html").render(
        inspection=inspection,
        rows=rows,
        defects=rows[: len(defects)],
        equipment=rows[len(defects) :],
        news=news,
        known=known,
        set_aside=set_aside,
        changes={change: sum(card.finding.change == change for card in news + known) for change in get_args(Change)},
        assets=assets,
        statuses={status: [asset for asset in assets if asset.status == status] for status in get_args(Status)},
        severities=Counter(finding.severity for finding in defects),
        scopes=Counter(wording.scope(asset) for asset in assets if asset.frames_inspected),
        labels_of=labels_of,
        photos_of=photos_of,
        photo_number={mark.row.number: photo.number for photo in reversed(photos) for mark in photo.marks},
        asset_number={asset.name: number for number, asset in enumerate(assets, 1)},
        self_contained=self_contained,
        source=_embedded if self_contained else linked,
        paged=len(rows) + len(photos) > MOST_SHOWN_AT_ONCE,
    )
    return Page(html, pictures)


def _photos(overviews: tuple[Overview, ...], assets: list[Asset], rows: list[Row]) -> list[Photo]:
    order = {asset.name: index for index, asset in enumerate(assets)}
    by_id = {row.finding.id: row for row in rows}
    photos, clouds = [], 0
    for number, overview in enumerate(sorted(overviews, key=lambda overview: order[overview.asset]), 1):
        shown = sorted((by_id[key] for key in overview.finding_ids if key in by_id), key=lambda row: row.number)
        outlines = [outline_in_image(row.finding) for row in shown]
        badges = place_badges(outlines, len(str(shown[-1].number)), overview.size) if shown else []
        marks = [Mark(row, svg_path([one]), badge) for row, one, badge in zip(shown, outlines, badges, strict=True)]
        unseen_path = svg_path(shaded_polygons(overview.unseen, overview.size)) if overview.unseen else None
        cloud = _cloud(overview.grid, shown) if overview.grid and clouds < MOST_CLOUDS else None
        clouds += cloud is not None
        photos.append(Photo(number, overview, marks, unseen_path, cloud))
    return photos


def _cloud(grid: DepthGrid, shown: list[Row]) -> dict[str, Any]:
    """What the script needs for a 3D view, in the camera's frame."""
    camera_from_rig = grid.camera.camera_from_rig
    marks = [
        {"number": row.number, "kind": row.kind, "corners": camera_from_rig.apply(corners).round(4).tolist()}
        for row in shown
        if (corners := outline_in_rig(row.finding)) is not None
    ]
    return {
        "size": grid.size,
        "pinhole": grid.pinhole,
        "unit": grid.unit_m,
        "steps": _base64(grid.steps),
        "backdrop": grid.backdrop(),
        "marks": marks,
    }
