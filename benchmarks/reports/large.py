"""Write a large report and use it in Chromium: python benchmarks/reports/large.py

Each finding has a photo of its own, the worst case, and there are ten to an asset.
"""

import argparse
import json
import shutil
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import expect, sync_playwright

from detection.findings import Asset, Finding, Inspection
from detection.reporting.evidence import Evidence
from detection.reporting.folder import write_output
from detection.reporting.pictures import Crop, Overview

PHOTO = Path(__file__).parents[2] / "calibration_data" / "cabinets" / "left01.jpg"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def make_evidence(count):
    image, random = cv2.imread(str(PHOTO), cv2.IMREAD_COLOR_RGB), np.random.default_rng(0)
    findings = tuple(
        Finding(
            id=str(number),
            label=("crack", "dent", "fouling")[number % 3],
            score=random.random(),
            severity=("critical", "major", "minor")[number % 3],
            asset=f"cabinet {number // 10}",
            recording="round 3",
            frame=str(number),
            captured=datetime.now(UTC),
            xyxy=np.tile(random.uniform(0, 400, 2), 2) + np.array([0, 0, 60, 60]),
            method="surface",
            distance_m=0.7,
            distance_interval_m=0.002,
            position_in_rig_m=random.random(3),
            position_interval_m=np.full(3, 0.003),
            size_m=random.random(2) / 20,
            size_interval_m=np.full(2, 0.004),
            relief_m=-0.005,
            relief_interval_m=0.001,
        )
        for number in range(count)
    )
    crop, view = Crop.of(findings[0], image, None).photo, Overview.of_image("", "", image)
    # Bytes after a JPEG's end make each a file of its own.
    return Evidence(
        assets=tuple(
            Asset(name=name, status="defective", frames_inspected=10)
            for name in dict.fromkeys(one.asset for one in findings)
        ),
        findings=findings,
        crops={one.id: Crop(crop + one.id.encode(), crop + b"-" + one.id.encode()) for one in findings},
        views=tuple(
            replace(view, asset=one.asset, frame=one.frame, photo=view.photo + one.id.encode(), finding_ids=(one.id,))
            for one in findings
        ),
    )


def use(folder, count):
    """The CPU time of the page's main thread for each step."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE).new_page()
        page.set_default_timeout(300_000)
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        steps = {
            "open_s": lambda: page.goto((folder / "report.html").as_uri()),
            "sort_s": lambda: page.click("th:last-child button"),
            "filter_s": lambda: page.select_option("[name=asset]", f"cabinet {(count - 1) // 10}"),
            "to_photo_s": lambda: page.click(f"#finding-{count} a"),
        }
        spent_s = 0
        for name, step in steps.items():
            step()
            page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
            metrics = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
            yield name, round(metrics["TaskDuration"] - spent_s, 2)
            spent_s = metrics["TaskDuration"]
        expect(page.locator(".view:target img")).not_to_have_js_property("naturalWidth", 0, timeout=60_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--findings", type=int, default=10_000)
    count = parser.parse_args().findings
    evidence = make_evidence(count)
    inspection = Inspection(written=datetime.now(UTC), assets=evidence.assets, findings=evidence.findings)
    with tempfile.TemporaryDirectory() as parent:
        folder, started_s = Path(parent, "report"), time.process_time()
        write_output(inspection, evidence, folder)
        result = {
            "write_s": round(time.process_time() - started_s, 2),
            "page_mb": round((folder / "report.html").stat().st_size / 1e6, 1),
            "pictures_mb": round(sum(file.stat().st_size for file in folder.glob("pictures/*")) / 1e6),
        }
        print(json.dumps(result | dict(use(folder, count))))


if __name__ == "__main__":
    main()
