"""The live page, in a real browser."""

import errno
import http.client
import http.server
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from stereo import CaptureError, FrameSet, InputError, Recording, Rig, calibrate, find_corners, write_image
from stereo.capture import Source
from stereo.formats.png import PngRows
from stereo.guidance import Guide, LivePage, Monitor, run_capture

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=120_000)  # The first depth and corners compile their kernels.


class Stage(Source):
    """Live cameras that see whatever the test puts before them."""

    live = True

    def __init__(self, scene):
        self.names, self.scenes, self._taken = tuple(scene), [scene], 0

    def __iter__(self):
        while True:
            time.sleep(0.05)
            self._taken += 1
            yield FrameSet(self.scenes.pop(0) if self.scenes[1:] else self.scenes[0], key=str(self._taken), skew_s=4e-5)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def tab(browser):
    tab, errors = browser.new_page(viewport={"width": 1400, "height": 760}), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    tab.close()
    assert errors == []


@pytest.fixture
def capturing():
    """Start a capture with a page in the background. Gives the page and the capture's future."""
    pages = []

    def start(source, output, guide=None, **options):
        pages.append(LivePage(Monitor(source, guide and guide.board), **options))
        return pages[-1], pool.submit(run, source, output, guide, pages[-1])

    def run(source, output, guide, page):
        with page:  # As the command does, so the server is gone once the capture is over.
            return run_capture(source, output, guide=guide, page=page)

    with ThreadPoolExecutor(1) as pool:
        yield start
        for page in pages:
            page.finished.set()


def wait_for_colour(tab, selector, test):
    # Polled from here, because the page's policy forbids evaluating text as code.
    count = f"""(canvas) => {{
        const data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
        return data.filter((r, at) => at % 4 == 0 && ((g, b) => {test})(data[at + 1], data[at + 2])).length;
    }}"""
    deadline = time.monotonic() + 120
    while tab.locator(selector).first.evaluate(count) < 200:
        assert time.monotonic() < deadline, f"{selector} never showed {test}"
        time.sleep(0.1)


def test_the_page_guides_a_calibration_and_then_shows_depth(tab, capturing, board, board_views, true_rig, tmp_path):
    stage = Stage({"left": np.full((480, 640), 255, np.uint8), "right": np.zeros((480, 640), np.uint8)})
    page, capture = capturing(stage, tmp_path / "boards", Guide(board))
    tab.goto(page.url)
    expect(tab.locator("#prompt")).to_contain_text("No camera sees the board")
    expect(tab.locator(".exposure")).to_contain_text(["Too bright", "Too dark"])
    expect(tab.locator("#depth")).to_be_hidden()

    wait_for_colour(tab, ".camera canvas", "r == 255 && g == 225 && b == 77")  # Where to hold the board.

    stage.scenes = [views for views in board_views[:4] for _ in range(2)]
    expect(tab.locator("#saved")).to_have_text("4")
    expect(tab.locator("#prompt")).to_contain_text("Move the board")
    expect(tab.locator("#advice")).to_contain_text("at least 6 more")
    for kind, text in {"corners": "54 corners", "focus": "Sharp", "exposure": "good", "coverage": "% covered"}.items():
        expect(tab.locator(f".{kind}")).to_contain_text([text, text])
    expect(tab.locator("#skew")).to_have_text("0.04 ms")
    wait_for_colour(tab, ".camera canvas", "r > 240 && g < 80")
    stage.scenes = [{**board_views[3], "right": np.zeros((480, 640), np.uint8)}]
    expect(tab.locator("#prompt")).to_contain_text("Camera 'right' can't see the board")
    tab.screenshot(path=tmp_path / "guiding.png")

    stage.scenes = [views for views in board_views[4:] for _ in range(2)]
    expect(tab.locator("#prompt")).to_contain_text("Calibrated")
    assert Rig.load(tmp_path / "boards/rig.json").baseline_m() == pytest.approx(true_rig.baseline_m(), rel=0.003)
    expect(tab.locator("#depth .note")).to_contain_text("m away")
    wait_for_colour(tab, "#depth canvas", "Math.abs(r - b) > 80")
    tab.screenshot(path=tmp_path / "depth.png")
    tab.click("#finish")
    expect(tab.locator("#prompt")).to_have_text("Calibrated.")
    saved = capture.result(60).frames
    assert saved == len(Recording(tmp_path / "boards")) >= 10
    told = [f"{saved} frame sets are saved in {tmp_path / 'boards'}", str(tmp_path / "boards/rig.json"), "Next: "]
    expect(tab.locator("#advice li")).to_contain_text(told)


def test_an_unfinished_calibration_says_so_and_keeps_its_views(tab, capturing, board, board_views, tmp_path):
    page, capture = capturing(Stage(board_views[0]), tmp_path, Guide(board))
    tab.goto(page.url)
    expect(tab.locator("#saved")).to_have_text("1")
    tab.click("#finish")
    expect(tab.locator("#prompt")).to_contain_text("don't give a good calibration")
    expect(tab.locator("#advice li")).to_contain_text(["1 frame set is saved", "at least 9 more", "Capture again"])
    assert (capture.result(60).rig_path, len(Recording(tmp_path))) == (None, 1)


def test_lost_requests_end_nothing(tab, capturing, tmp_path):
    page, capture = capturing(Stage({"left": np.zeros((48, 64), np.uint8)}), tmp_path)
    tab.goto(page.url)
    expect(tab.locator("#prompt")).to_have_text("Recording.")
    tab.context.set_offline(True)
    expect(tab.locator("#notice")).to_contain_text("Reconnecting")
    tab.context.set_offline(False)
    expect(tab.locator("#notice")).to_be_hidden()
    assert not capture.done()

    tab.route("**/finish", lambda route: route.abort(), times=1)
    tab.click("#finish")
    expect(tab.locator("#prompt")).to_have_text("Finished.")
    expect(tab.locator("#saved")).to_have_text(str(len(Recording(tmp_path))))


def refuse(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_write_error_shows_while_the_cameras_wait_for_their_next_pulse(tab, capturing, tmp_path, monkeypatch):
    pulse = threading.Event()

    class Pulsed(Stage):
        def __iter__(self):
            for frames in super().__iter__():
                yield frames
                pulse.wait(120)

    monkeypatch.setattr(PngRows, "write", refuse)
    page, capture = capturing(Pulsed({"left": np.zeros((48, 64), np.uint8)}), tmp_path)
    tab.goto(page.url)
    expect(tab.locator("#advice li")).to_contain_text(["No space left", "Nothing was recorded"])
    assert not capture.done()
    pulse.set()
    assert isinstance(capture.exception(60), CaptureError)


def test_a_full_disk_is_named_at_once_and_only_whole_sets_are_counted(tab, capturing, tmp_path, monkeypatch):
    page, capture = capturing(Stage({"left": np.zeros((48, 64), np.uint8)}), tmp_path, takes_snapshots=True)
    tab.goto(page.url)
    tab.click("#snapshot")
    expect(tab.locator("#saved")).to_have_text("1")
    monkeypatch.setattr(PngRows, "write", refuse)
    tab.click("#snapshot")
    expect(tab.locator("#prompt")).to_have_text("The capture stopped early.")
    expect(tab.locator("#advice li")).to_contain_text(["No space left", "1 frame set is saved"])
    expect(tab.locator("#saved")).to_have_text("1")
    tab.screenshot(path=tmp_path / "failed.png")
    assert isinstance(capture.exception(60), CaptureError)


def test_presses_made_before_finish_are_all_taken(tmp_path):
    stage = Stage({"left": np.zeros((48, 64), np.uint8)})
    with LivePage(Monitor(stage), takes_snapshots=True) as page:
        for _ in range(3):
            page.snapshots.put(None)
        page.finished.set()
        assert run_capture(stage, tmp_path, page=page).frames == 3


def test_the_report_shows_limits_axes_and_every_photo_left_out(tab, board, board_views, tmp_path):
    blank = np.zeros((480, 640), np.uint8)
    sets = [*board_views[:6], {"left": blank[:100], "right": blank}]
    sets.append({"left": board_views[6]["left"], "right": board_views[7]["right"]})
    for number, images in enumerate(sets):
        for name, image in images.items():
            write_image(tmp_path / name / f"shot{number}.png", image)
    calibrate(find_corners(Recording(tmp_path), board)).write_report(tmp_path / "report.html")
    tab.goto((tmp_path / "report.html").as_uri())
    tab.screenshot(path=tmp_path / "report.png", full_page=True)

    assert "left\tDifferent poses\t6\t10 or more\tfails" in tab.locator("tr.failed").all_inner_texts()
    reasons = ["shot6.png\tit is 640x100", "shot6.png\tthe board was not found", *["shot7.png\tit is out of step"] * 2]
    rows = tab.locator("#left-out tr").all_inner_texts()[1:]
    assert all(reason in row for reason, row in zip(reasons, rows, strict=True))
    expect(tab.get_by_label("RMS of each view").first).to_contain_text("shot5")
    depth = tab.get_by_label("Depth error against distance")
    expect(depth).to_contain_text("Distance, m")
    assert depth.locator("path[stroke-width='2']").bounding_box()["height"] > 150


def test_a_key_takes_one_set_and_names_stay_text(tab, capturing, tmp_path):
    name = "a&amp;b's"
    page, capture = capturing(Stage({name: np.full((48, 64), 99, np.uint8)}), tmp_path, takes_snapshots=True)
    tab.goto(page.url)
    expect(tab.locator(".name")).to_have_text(name)
    tab.keyboard.press("Space")
    expect(tab.locator("#saved")).to_have_text("1")
    tab.click("#snapshot")
    expect(tab.locator("#saved")).to_have_text("2")
    tab.click("#finish")
    assert capture.result(60).frames == len(Recording(tmp_path)) == 2


@pytest.fixture
def page():
    stage = Stage({"left": np.zeros((48, 64), np.uint8)})
    with LivePage(Monitor(stage), takes_snapshots=True) as page:
        page.monitor.show(next(iter(stage)))
        yield page


class OtherSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<title>Another site</title><body>")


def test_another_sites_page_can_neither_read_nor_drive_it_even_with_the_address(tab, page):
    attempts = """async (url) => {
        const read = await fetch(url + "state").then(() => "read", () => "refused");
        const image = await new Promise((done) => Object.assign(new Image(),
            {onload: () => done("read"), onerror: () => done("refused"), src: url + "view/0"}));
        for (const action of ["finish", "snapshot"])
            await fetch(url + action, {method: "POST", mode: "no-cors"}).catch(() => {});
        await new Promise((onload) => document.body.append(Object.assign(document.createElement("iframe"),
            {onload, src: url})));
        return [read, image];
    }"""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as other:
        threading.Thread(target=other.serve_forever, args=(0.05,), daemon=True).start()
        tab.goto(f"http://127.0.0.1:{other.server_port}/")
        assert tab.evaluate(attempts, page.url) == ["refused", "refused"]
        other.shutdown()
    assert tab.frames[1].locator("#finish").count() == 0
    assert (page.finished.is_set(), page.snapshots.empty()) == (False, True)


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "{}state", {}, 200),
        ("GET", "/", {}, 404),
        ("GET", "/state", {}, 404),
        ("GET", "{}view/7", {}, 204),
        ("GET", "{}state", {"Host": "rebound.example"}, 400),
        ("GET", "{}finish", {}, 404),
        ("POST", "{}finish", {}, 403),
        ("POST", "{}finish", {"Origin": "null"}, 403),
    ],
)
def test_it_answers_only_at_its_own_secret_address_on_loopback(page, method, path, headers, status):
    address = urlsplit(page.url)
    connection = http.client.HTTPConnection(address.hostname, address.port, timeout=30)
    connection.request(method, path.format(address.path), headers=headers)
    assert (address.hostname, connection.getresponse().status, page.finished.is_set()) == ("127.0.0.1", status, False)
    connection.close()


def test_a_port_in_use_is_named(page):
    with pytest.raises(InputError, match=f"Port {urlsplit(page.url).port} can't be used"):
        LivePage(page.monitor, port=urlsplit(page.url).port)
