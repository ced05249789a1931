"""The review page: what it is shown, and what it may ask for."""

from typing import Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ValidationError

from detection.reporting import wording
from detection.reporting.charts import size_chart
from detection.reporting.pictures import outline_in_image
from detection.site.history import Course, History
from detection.site.records import Decision
from detection.site.site import Site
from detection.site.store import PICTURES
from stereo.formats.images import encode_image, to_rgb8
from stereo.support.errors import InputError, RigsightError, first_fault
from stereo.support.extras import needs_extra
from stereo.support.serving import LocalPage

with needs_extra("live"):
    import flask

_MAX_REQUEST_BYTES = 100_000
_DECISIONS_SHOWN = 200
_ZONE_COLOUR = (124, 58, 237)


class _Verdict(BaseModel):
    kind: Literal["confirm", "relabel", "dismiss", "zone", "accept"]
    defect: str
    visit: str
    label: str | None = None


class _Zone(BaseModel):
    asset: str
    view: int
    polygon: list[tuple[float, float]]


class _Undoing(BaseModel):
    number: int | None = None


class ReviewPage(LocalPage):
    """Serves a site's review page at `url`, on loopback only. Use it in a `with` block.

    Args:
        port: 0 takes any free one.
    """

    def __init__(self, site: Site, *, port: int = 0) -> None:
        super().__init__(_routes(site), port=port, max_request_bytes=_MAX_REQUEST_BYTES)


def _routes(site: Site) -> flask.Blueprint:
    routes = flask.Blueprint("review", __name__, static_folder="static", static_url_path="")

    def decided(decision: Decision) -> dict[str, Any]:
        return {"decision": _decision(decision), "defects": _defects(site, decision.asset)}

    @routes.get("/")
    def index() -> flask.Response:
        return routes.send_static_file("review.html")

    @routes.get("/state")
    def state() -> dict[str, Any]:
        with site.store.reading() as records:
            with_defects = records.assets_with_defects()
        return {
            "name": site.folder.name,
            "assets": site.assets,
            "defects": [one for asset in with_defects for one in _defects(site, asset)],
            "decisions": [_decision(one) for one in site.decisions()[-_DECISIONS_SHOWN:]],
        }

    @routes.get("/picture/<name>")
    def picture(name: str) -> flask.Response:
        return flask.Response(site.store.read(PICTURES, name), mimetype="image/jpeg")

    @routes.get("/views")
    def views() -> dict[str, Any]:
        return {"count": len(_history(site, flask.request.args["asset"]).plan.recorded)}

    @routes.get("/view/<int:index>")
    def view(index: int) -> flask.Response:
        recorded = list(_history(site, flask.request.args["asset"]).baseline.recorded.values())
        if index >= len(recorded):
            flask.abort(404)
        image, ignored = to_rgb8(recorded[index].image).copy(), recorded[index].ignored
        if ignored is not None:
            image[ignored] = cv2.addWeighted(image, 0.5, np.full_like(image, _ZONE_COLOUR), 0.5, 0)[ignored]
        return flask.Response(encode_image(image, ".jpg"), mimetype="image/jpeg")

    @routes.post("/judge")
    def judge() -> dict[str, Any]:
        asked = _Verdict.model_validate(flask.request.json)
        return decided(site.judge(asked.kind, asked.defect, label=asked.label, visit=asked.visit))

    @routes.post("/zone")
    def zone() -> dict[str, Any]:
        asked = _Zone.model_validate(flask.request.json)
        return decided(site.mark_zone(asked.asset, asked.polygon, asked.view))

    @routes.post("/undo")
    def undo() -> dict[str, Any]:
        return decided(site.undo(_Undoing.model_validate(flask.request.json).number))

    routes.register_error_handler(RigsightError, lambda error: ({"error": str(error)}, 409))
    routes.register_error_handler(ValidationError, lambda error: ({"error": first_fault(error)}, 400))
    return routes


def _history(site: Site, asset: str) -> History:
    with site.store.reading() as records:
        history = History.of(records, asset)
    if history is None:
        raise InputError(f"{asset!r} has no baseline.")
    return history


def _decision(decision: Decision) -> dict[str, Any]:
    return {
        "number": decision.number,
        "kind": decision.kind,
        "asset": decision.asset,
        "defects": list(decision.sightings),
        "text": str(decision),
        "undone": decision.undone is not None,
    }


def _defects(site: Site, asset: str) -> list[dict[str, Any]]:
    with site.store.reading() as records:
        history = History.of(records, asset)
        return [_defect(history, course) for course in history.courses()] if history else []


def _defect(history: History, course: Course) -> dict[str, Any]:
    stage, times = course.latest, {visit.id: visit.time for visit in history.visits}
    finding, pictures = course.finding(stage), stage.sighting.pictures
    earlier = times.get(pictures.before_visit or "") if pictures else None
    return {
        "id": course.id,
        "visit": stage.sighting.visit,
        "asset": finding.asset,
        "label": finding.label,
        "classes": stage.visit.classes,
        "change": finding.change,
        "review": finding.review,
        "news": wording.news(finding),
        "measures": finding.measures,
        "seen": wording.day(times[stage.sighting.visit]),
        "before_caption": wording.day(earlier) if earlier else "Baseline",
        "pictures": pictures and {"photo": pictures.photo, "now": pictures.close_up, "before": pictures.before},
        "outline": outline_in_image(finding).tolist(),
        "chart": size_chart(finding),
    }
