"""What a site needs of one source's look at one asset."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.boxes import intersections
from detection.findings import Finding
from detection.inspection.inspector import FrameResult
from detection.inspection.memory import Compared, fingerprint
from detection.inspection.tracking import Track
from detection.reporting.evidence import Exhibit, Visit
from detection.reporting.pictures import Crop
from stereo.formats.images import encode_image, to_rgb8

_PHOTO_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 95]


class Logbook:
    """Joins what the views saw of the baseline, and keeps each defect's best view."""

    def __init__(self) -> None:
        self._visit: Visit | None = None
        self._seen: dict[str, NDArray[np.bool_]] = {}
        self._exhibits: dict[str, Exhibit] = {}

    def add(self, result: FrameResult, compared: Compared, sighted: Sequence[tuple[Track, Finding]]) -> None:
        assert result.frames is not None and result.image is not None
        if self._visit is None:
            self._visit = Visit(
                id=fingerprint(result.frames),
                asset=compared.asset,
                origin=compared.origin,
                captured=result.frames.captured,
                seen={},
                exhibits={},
            )
        self._seen |= {name: self._seen.get(name, False) | mask for name, mask in compared.seen.items() if mask.any()}

        best = [(track, one) for track, one in sighted if track.confirmed and track.is_defect and track.best is one]
        if not best:
            return
        ids = {sighting.id: track.id for track, sighting in sighted}
        marked = tuple(replace(one, id=ids.get(one.id, one.id)) for one in (*result.findings, *result.equipment))
        photo = cv2.imencode(".jpg", to_rgb8(result.image)[..., ::-1], _PHOTO_JPEG)[1].tobytes()
        view, before = compared.stored(), compared.before()
        for track, sighting in best:
            self._exhibits[track.id] = Exhibit(
                view=view,
                photo=photo,
                before=Crop.of(sighting, before, None, outlined=False).photo,
                differs=bool(intersections(sighting.xyxy[None], compared.changes.xyxy).any()),
                marked=marked,
            )

    def visits(self) -> list[Visit]:
        """None, if no view was lined up with a baseline."""
        seen = {name: encode_image(255 * mask.astype(np.uint8), ".png") for name, mask in self._seen.items()}
        return [replace(self._visit, seen=seen, exhibits=dict(self._exhibits))] if self._visit else []
