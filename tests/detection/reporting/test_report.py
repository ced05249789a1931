import base64
import csv
import errno
import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import cv2
import jsonschema
import numpy as np
import pytest

import stereo
from detection import Detections
from detection.inspection import Inspection, Inspector, Rules, UnsavedError, run_inspection
from stereo.geometry.rig import ScaleCheck

MARKUP = "</script><img src=x onerror=\"document.title='run'\">{{ 7 * 7 }}"
FORMULA = '=HYPERLINK("x");Süd'
VERSION_1 = Path(__file__).parent / "version1"


@pytest.fixture(scope="module")
def output(tmp_path_factory, estimator, faulty, sound, scripted, darkened):
    boxes = np.vstack([faulty.seen.xyxy, [4, 200, 20, 216], [300, 200, 340, 240]])
    seen = Detections(boxes, [0.6, 0.9, 0.7, 0.8, 0.9], [0] * 5, ["condensation", MARKUP, "-1+1", "crack", "meter"])
    rules = Rules(classes={"crack": {"severity": "critical"}, "meter": {"equipment": True}})
    rig = replace(estimator.rig, scale_check=ScaleCheck(datetime(2026, 3, 9, tzinfo=UTC), 0.5, 0.5))
    inspector = Inspector(stereo.DepthEstimator(rig, (0.35, 1.5)), scripted(seen, None), rules)
    sources = {
        FORMULA: [stereo.FrameSet(faulty.frames, key="@frame")],
        "W" * 80: [sound.frames],
        f"../{MARKUP}": [darkened(sound.frames)],
    }
    folder = tmp_path_factory.mktemp("report") / "out"
    run_inspection(inspector, sources, folder, title=MARKUP)
    return folder


def test_the_json_fits_its_schema_and_reads_back(output):
    stored = json.loads((output / "findings.json").read_bytes())
    schema = json.loads((output / "findings.schema.json").read_bytes())
    jsonschema.validate(stored, schema)
    assert json.loads(Inspection.load(output / "findings.json").to_json()) == stored
    assert [finding["size_m"] is None for finding in stored["findings"]] == [False, False, False, True]
    stored["findings"][0]["size_m"].append(1.0)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(stored, schema)


def test_a_version_1_file_opens_and_a_damaged_one_is_named(tmp_path):
    finding = Inspection.load(VERSION_1 / "findings.json").findings[0]
    assert (finding.asset, finding.label, finding.size_m.shape) == ("cabinet 12", "condensation", (2,))
    (tmp_path / "cut.json").write_bytes((VERSION_1 / "findings.json").read_bytes()[:-40])
    with pytest.raises(stereo.InputError, match=r"cut\.json is damaged"):
        Inspection.load(tmp_path / "cut.json")


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_tables_hold_the_numbers_and_no_formula(output):
    rows, findings = read_table(output / "findings.csv"), Inspection.load(output / "findings.json").findings
    assert [row["kind"] for row in rows] == ["defect"] * 4 + ["equipment"]
    assert (rows[2]["asset"], rows[2]["label"], rows[2]["frame"]) == (f"'{FORMULA}", "'-1+1", "'@frame")
    assert [float(rows[0][axis]) for axis in ("x_m", "y_m", "z_m")] == pytest.approx(
        findings[0].position_in_rig_m, abs=1e-5
    )
    assert (rows[3]["method"], rows[3]["distance_m"]) == ("unmeasurable", "")
    assert [row["status"] for row in read_table(output / "assets.csv")] == [
        "defective",
        "nothing found",
        "not inspected",
    ]


def test_the_cloud_lies_on_the_cabinet_and_marks_each_finding(output, faulty):
    [file] = (output / "clouds").iterdir()
    vertices = np.frombuffer(file.read_bytes().split(b"end_header\n", 1)[1], [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    assert np.median(np.abs(faulty.scene.rig_from_scene.inverse().apply(vertices["xyz"])[:, 2])) < 0.025
    rectangles = vertices["xyz"][(vertices["rgb"] == (255, 0, 255)).all(axis=1)].reshape(3, -1, 3)
    truth = [faulty.scene.position_in_rig_m(defect) for defect in faulty.defects]
    assert rectangles.mean(axis=1) == pytest.approx(np.array(truth), abs=0.004)


def test_earlier_output_is_replaced_only_when_asked(inspect, faulty, sound, tmp_path):
    inspect([faulty.frames])
    (tmp_path / "out" / "notes.txt").write_text("mine")
    with pytest.raises(stereo.InputError, match="already exists"):
        inspect([sound.frames])
    inspect([sound.frames], overwrite=True)
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"
    assert not list((tmp_path / "out").rglob("*.ply"))


def test_a_full_disk_leaves_no_half_report_and_loses_no_finding(inspect, faulty, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", refuse)
    with pytest.raises(UnsavedError, match="No space left on device") as caught:
        inspect([faulty.frames])
    assert len(caught.value.inspection.findings) == 3
    assert not list(tmp_path.iterdir())


def test_the_page_shows_a_real_run_and_names_stay_text(open_page, output):
    page = open_page(output, width=360)
    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.inner_text("#verdict") == "4 defects found on 1 of 3 assets. 1 asset could not be inspected in full."
    assert page.inner_text("#scale") == "Scale last checked on 9 March 2026"
    assert page.locator(".asset .name").all_inner_texts() == [FORMULA, f"../{MARKUP}", "W" * 80]
    assert "dark" in page.inner_text(".asset.not-inspected")
    assert page.locator("#equipment tbody tr").count() == 1
    assert page.locator("#defects img").count() == 8
    assert page.locator(".asset.defective .marker").count() == 5
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def sorted_by(heading):
        page.locator("#defects").get_by_role("button", name=heading).click()
        return page.locator(f"#defects td[data-name={heading}]").evaluate_all("all => all.map(td => td.dataset.value)")

    assert np.round(np.array(sorted_by("Score"), float), 2).tolist() == [0.6, 0.7, 0.8, 0.9]
    *near_first, unknown = sorted_by("Distance")
    assert (near_first, unknown) == (sorted(near_first, key=float), "")
    assert sorted_by("Distance") == [*near_first[::-1], ""]

    page.get_by_label("Class").select_option(MARKUP)
    page.locator("#defects .enlarge:visible").click()
    assert MARKUP in page.inner_text("dialog h3")
    assert MARKUP in page.inner_text("#filtered")


def test_the_3d_view_turns_zooms_pans_and_resets(open_page, output):
    page = open_page(output, has_touch=True)
    canvas = page.locator(".cloud[data-points] canvas")
    canvas.scroll_into_view_if_needed()
    box, touch = canvas.bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def drawn():
        """The centre and the area of what is on the canvas, in its pixels."""
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        png = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").split(",")[1])
        rows, columns = np.nonzero(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)[..., 3])
        return np.array([columns.mean(), rows.mean(), len(rows)])

    def drag(button="left"):
        page.mouse.move(x, y)
        page.mouse.down(button=button)
        page.mouse.move(x + 30, y)
        page.mouse.up(button=button)

    def fingers(before, after):
        for kind, offsets in [("touchStart", before), ("touchMove", after), ("touchEnd", [])]:
            points = [{"x": x + offset, "y": y, "id": finger} for finger, offset in enumerate(offsets)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    home = drawn()
    drag()
    assert drawn()[2] != home[2]
    page.mouse.wheel(0, 350)
    small = drawn()
    assert small[2] == pytest.approx(home[2] / 4, rel=0.3)
    shift = [30 * 800 / box["width"], 0]
    drag("right")
    assert drawn()[:2] - small[:2] == pytest.approx(shift, abs=1)
    fingers([-80, 80], [-110, 50])
    assert drawn()[:2] == pytest.approx(small[:2], abs=2)
    fingers([-80, 80], [-120, 120])
    assert drawn()[2] == pytest.approx(small[2] * 1.5**2, rel=0.1)
    page.get_by_role("button", name="Reset").click()
    assert drawn().tolist() == home.tolist()
