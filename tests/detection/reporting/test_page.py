"""The page and the tables, on findings that are made up so that every number is known."""

import csv
import shutil
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from itertools import combinations

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from detection.findings import Asset, Finding, Inspection, Problem
from detection.reporting import page as page_module
from detection.reporting.evidence import Evidence
from detection.reporting.folder import write_output
from detection.reporting.markers import place_badges
from detection.reporting.pictures import JPEG_BUDGET_BYTES, Crop, Overview

TIME = datetime(2026, 3, 9, 14, 5, tzinfo=UTC)
IMAGE = np.full((480, 640, 3), 128, np.uint8)
MEASURES = {
    "method": "surface",
    "extent": "outline",
    "distance_m": 0.7512,
    "distance_interval_m": 0.003,
    "position_in_rig_m": np.array([0.1, -0.02, 0.74]),
    "position_interval_m": np.full(3, 0.002),
    "size_m": np.array([0.115, 0.058]),
    "size_interval_m": np.full(2, 0.004),
    "length_m": 0.161,
    "length_interval_m": 0.003,
    "width_m": 0.0024,
    "width_interval_m": 0.0005,
    "area_m2": 386e-6,
    "area_interval_m2": 40e-6,
    "relief_m": -0.0462,
    "relief_interval_m": 0.0008,
    "volume_m3": 17.8e-6,
    "volume_interval_m3": 0.9e-6,
}


def finding(number, asset, xyxy=(300, 200, 340, 240), label="crack", severity="major", frame="7", **more):
    where = {"asset": asset, "recording": "round 3", "frame": frame, "captured": TIME, "xyxy": np.array(xyxy, float)}
    more = {"method": "unmeasurable"} | more
    return Finding(id=str(number), label=label, score=0.9, severity=severity, **where, **more)


def asset(name, status, *problems, **more):
    return Asset(name=name, status=status, frames_inspected=1, problems=problems, looked_for=("crack", "rust"), **more)


def write(folder, assets, findings=(), more_views=(), **options):
    findings, views = tuple(findings), {}
    for one in findings:
        view = views.get((one.asset, one.frame)) or Overview.of_image(one.asset, one.frame, IMAGE + len(views) % 100)
        views[one.asset, one.frame] = replace(view, finding_ids=(*view.finding_ids, one.id))
    crops = {one.id: Crop.of(one, IMAGE, None) for one in findings}
    evidence = Evidence(assets=assets, findings=findings, crops=crops, views=(*views.values(), *more_views))
    write_output(Inspection(written=TIME, assets=assets, findings=findings, **options), evidence, folder)
    return folder


def columns(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {column[0]: list(column[1:]) for column in zip(*csv.reader(file), strict=True)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One bent crack, and 60 spots that crowd into the corners of one photo."""
    bend = ((100, 100), (104, 100), (104, 296), (300, 296), (300, 300), (100, 300))
    findings = [finding(0, "bay 1", (100, 100, 300, 300), severity="critical", outline_px=bend, **MEASURES)]
    for number in range(60):
        x, y = [(0, 0), (630, 0), (0, 470), (630, 470)][number % 4]
        findings.append(finding(number + 1, "bay 2", (x, y, x + 10, y + 10), "rust", ["major", "minor"][number % 2]))
    unseen = np.zeros((12, 16), bool)
    unseen[:6, 8:] = True
    assets = (
        asset("bay 0", "nothing found", m_per_px=0.0005),
        asset("bay 1", "defective", m_per_px=0.0012),
        asset("bay 2", "defective", Problem(cause="glare", reason="Glare.")),
        asset(
            "bay 3",
            "not inspected",
            Problem(cause="dark", reason="Too dark.", files=("1.png", "2.png")),
            unseen_share=0.25,
        ),
    )
    return write(tmp_path_factory.mktemp("site"), assets, findings, [Overview.of_image("bay 3", "1", IMAGE, unseen)])


def test_the_summary_names_assets_and_what_was_looked_for(open_page, site):
    page = open_page(site)
    assert page.locator(".names").all_inner_texts() == [
        "Defective: bay 1, bay 2",
        "Not inspected: bay 3 (dark)",
        "Defective, and not inspected in full: bay 2 (glare)",
    ]
    assert page.inner_text("#scope").replace("\xa0", " ") == (
        "Looked only for crack, rust. Other defects were not looked for. One pixel spans 0.5 mm to 1.2 mm."
    )
    page.locator(".names").get_by_role("link", name="bay 3").click()
    assert "In 25% of its worst view" in page.inner_text(":target")
    assert "2 files: 1.png, 2.png" in page.inner_text(":target")


@pytest.mark.parametrize(
    ("status", "verdict", "scope"),
    [
        ("nothing found", "Nothing found of what was looked for.", "Other defects were not looked for."),
        ("clean", "No defects found.", "defects of any other kind."),
    ],
)
def test_only_clean_assets_give_an_all_clear(open_page, tmp_path, status, verdict, scope):
    page = open_page(write(tmp_path, (asset("bay", status, other_defects_looked_for=status == "clean"),)))
    assert page.inner_text("#verdict") == verdict
    assert page.inner_text("#scope").endswith(scope)


def test_a_row_gives_its_origin_and_every_measure_with_its_interval(open_page, site):
    row = open_page(site).inner_text("#finding-1").replace("\xa0", " ").replace("\N{MINUS SIGN}", "-")
    for part in ["round 3", "2026-03-09 14:05:00 UTC", "0.751 m\n±3 mm", "161 ± 3 mm long", "2.4 ± 0.5 mm wide"]:
        assert part in row
    for part in ["area 386 ± 40 mm²", "-46.2 ± 0.8 mm", "volume 17.8 ± 0.9 cm³"]:
        assert part in row
    table = columns(site / "findings.csv")
    for name, value in MEASURES.items():
        assert not isinstance(value, float) or float(table[name][0]) == value
    assert (table["recording"][0], table["captured"][0]) == ("round 3", "2026-03-09T14:05:00+00:00")
    assert columns(site / "assets.csv")["looked_for"][0] == "crack; rust"


def test_a_row_leads_to_its_marked_photo_and_back_and_enlarges(open_page, site):
    page = open_page(site)
    page.click("#finding-5 [data-name=Score]")
    assert page.locator(".view:target .marker.chosen text").text_content() == "5"
    assert 0 <= page.locator(".marker.chosen").bounding_box()["y"] < 800
    width = page.locator(".view:target .photo").bounding_box()["width"]
    page.click(".marker[data-number='9']")
    assert page.get_attribute("tr:target", "id") == "finding-9"

    page.get_by_role("button", name="Enlarge finding 9").click()
    assert page.locator("dialog .photo").bounding_box()["width"] > 1.2 * width
    assert page.locator("dialog .marker.chosen text").text_content() == "9"
    page.keyboard.press("Escape")
    assert page.locator("dialog").is_hidden()


def test_filters_narrow_rows_photos_and_assets_together(open_page, site):
    page = open_page(site)

    def shown():
        return page.locator("tbody tr:visible").count(), page.locator(".asset:visible .name").all_inner_texts()

    page.get_by_label("Class").select_option("rust")
    assert shown() == (60, ["bay 2"])
    page.get_by_label("Severity").select_option("minor")
    assert shown() == (30, ["bay 2"])
    assert page.inner_text("#filtered") == "Showing only class “rust”, severity “minor”: 30 of 61 findings."
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Asset").select_option("bay 3")
    assert shown() == (0, ["bay 3"])
    page.locator(".names").get_by_role("link", name="bay 1").click()
    assert shown() == (61, ["bay 1", "bay 2", "bay 3", "bay 0"])


@pytest.mark.parametrize("width", [1366, 800, 360])
def test_every_finding_has_a_marker_that_is_whole_and_in_the_clear(open_page, site, width):
    page = open_page(site, width)
    edges = "part => { const box = part.getBoundingClientRect(); return [box.left, box.top, box.right, box.bottom] }"
    markers = page.locator(".marker").evaluate_all(f"all => all.map(one => [one, one.closest('.photo')].map({edges}))")
    own, photo = np.array(markers).swapaxes(0, 1)
    assert len(own) == 61
    assert (own[:, :2] >= photo[:, :2] - 0.5).all() and (own[:, 2:] <= photo[:, 2:] + 0.5).all()
    assert all((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).min() < 0.5 for a, b in combinations(own, 2))
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.tuples(st.integers(16, 6000), st.integers(16, 6000)), st.integers(1, 300), st.integers(1, 5), st.floats(0, 1))
def test_badges_keep_apart_on_any_photo(size, count, digits, spread):
    random = np.random.default_rng(count)
    outlines = (random.random(2) + spread * random.uniform(-1, 1, (count, 4, 2))) * size
    badges = np.array([(one.x, one.y, one.width, one.height) for one in place_badges(outlines, digits, size)])
    low, high = badges[:, :2], badges[:, :2] + badges[:, 2:]
    assert (low >= 0).all() and (high <= np.add(size, 1e-6)).all()
    overlaps = (np.minimum(high, high[:, None]) - np.maximum(low, low[:, None])).min(axis=2) > 1e-6
    assert overlaps.sum() == count


def test_outlines_and_unseen_parts_are_drawn_where_they_lie(open_page, site):
    page = open_page(site)

    def marked(photo):
        shot = cv2.imdecode(np.frombuffer(photo.screenshot(), np.uint8), cv2.IMREAD_COLOR)
        return np.ptp(cv2.resize(shot, (640, 480), interpolation=cv2.INTER_AREA), axis=2) > 10

    crack = marked(page.locator(".asset[data-asset='bay 1'] .photo"))
    assert crack[110:290, 97:107].any(axis=1).all() and crack[293:303, 110:290].any(axis=0).all()
    assert not crack[90:285, 115:310].any()
    unseen = marked(page.locator(".asset[data-asset='bay 3'] .photo"))
    assert unseen[5:235, 325:635].mean() > 0.9
    assert not unseen[245:475, 5:635].any() and not unseen[5:475, 5:315].any()


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="Needs Poppler to read the PDF")
def test_every_printed_page_of_the_table_has_its_headings(open_page, site, tmp_path):
    open_page(site).pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "report.pdf", "-"], text=True)
    with_rows = [sheet for sheet in text.split("\f") if "14:05:00" in sheet.replace("Written 2026-03-09 14:05:00", "")]
    assert len(with_rows) >= 3
    assert all("Severity" in sheet and "Score" in sheet for sheet in with_rows)
    assert text.count("0.90") == 61


def test_a_run_with_no_rig_shows_no_measure(open_page, tmp_path):
    page = open_page(write(tmp_path, (asset("mast", "defective"),), (finding(1, "mast"),), measured=False))
    assert page.locator("th").all_inner_texts() == ["No.", "Close-up", "Class", "Asset", "Severity", "Seen", "Score"]
    assert page.locator("canvas, img[alt=Depth]").count() == 0
    assert not any(word in page.inner_text("body").lower() for word in ("scale", "unmeasurable", "depth", "±"))
    assert not {"distance_m", "x_m", "method", "volume_m3"} & columns(tmp_path / "findings.csv").keys()
    assert "m_per_px" not in columns(tmp_path / "assets.csv")


def test_a_large_report_comes_in_portions_and_keeps_every_photo(open_page, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "MOST_EMBEDDED_BYTES", 100_000)
    assets = tuple(asset(f"bay {number}", "defective") for number in range(60))
    findings = [finding(number, f"bay {min(number, 59)}", frame=str(number % 20)) for number in range(450)]
    page = open_page(write(tmp_path, assets, findings))
    assert (page.locator("tbody tr:visible").count(), page.locator(".asset:visible").count()) == (200, 50)
    for _ in range(2):
        page.locator("#defects + .more").click()
    page.click("#finding-450 a")
    expect(page.locator(".view:target img")).not_to_have_js_property("naturalWidth", 0, timeout=60_000)
    assert page.locator(".view:target .marker.chosen").is_visible()
    page.emulate_media(media="print")
    assert page.locator(".marker:visible").count() == 450
    page.close()

    (tmp_path / "pictures" / "mine.jpg").write_bytes(b"mine")
    write(tmp_path, assets[:1], findings[:1])
    assert [file.name for file in (tmp_path / "pictures").iterdir()] == ["mine.jpg"]


def test_a_close_up_holds_all_of_a_long_finding_and_a_busy_photo_stays_small():
    image = IMAGE.copy()
    image[230:250, :20], image[230:250, -20:] = 255, 0
    crop = cv2.imdecode(np.frombuffer(Crop.of(finding(1, "", (0, 200, 640, 280)), image, None).photo, np.uint8), 0)
    assert crop[len(crop) // 2, 4] > 220 and crop[len(crop) // 2, -5] < 40
    noise = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (1500, 2000, 3), np.uint8), None, 3)
    assert len(Overview.of_image("", "", noise).photo) <= JPEG_BUDGET_BYTES
