"""Rounds past flat walls, whose marks have exact places and sizes."""

import copy
from datetime import UTC, datetime

import cv2
import pytest

import stereo
from detection.inspection import Inspector, run_inspection
from detection.site import Site
from tests.detection.inspection.conftest import Wall, boxes, told, wall, wall_estimator  # noqa: F401
from tests.detection.reporting.conftest import browser, open_page  # noqa: F401


class Inbox(list):
    """Stands where `Alerts` would."""

    waiting = 0
    send = list.append

    def count_frames(self, count):
        pass


class Rounds:
    """A site whose one asset, "door", is the first 480 px of a wall."""

    def __init__(self, folder, estimator):
        self.folder, self.estimator, self.wall = folder, estimator, Wall()
        self.site = Site(folder / "site", create=True)
        self.site.add_baseline(estimator, [self.wall.seen_from(0)], "door")
        self.alerts = []

    def photo(self, *marks, x=10, shade=15, on=None):
        """Each mark is (x, y, length) in the wall's pixels of 2 mm, and is 8 px wide."""
        painted = copy.copy(on or self.wall)
        painted.picture = painted.picture.copy()
        for left, top, length in marks:
            cv2.rectangle(painted.picture, (left, top), (left + length - 1, top + 7), shade, cv2.FILLED)
        return painted.seen_from(x)

    def visit(self, month, *photos, detectors=(), rules=None, **options):
        inspector, inbox = Inspector(self.estimator, [*detectors, self.site], rules), Inbox()
        visited = month and datetime(2026, month, 1, 12, tzinfo=UTC)
        output = self.folder / "out"
        found = run_inspection(inspector, photos, output, alerts=inbox, visited=visited, overwrite=True, **options)
        self.alerts = [alert for alert in inbox if alert.kind == "finding"]
        return found

    def save(self, name, *photos):
        for number, frames in enumerate(photos):
            for camera, image in frames.items():
                stereo.write_image(self.folder / name / f"{camera}{number:02d}.png", image)
        return self.folder / name


@pytest.fixture
def rounds(tmp_path, wall_estimator):  # noqa: F811
    return Rounds(tmp_path, wall_estimator)
