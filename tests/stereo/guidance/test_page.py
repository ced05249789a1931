"""The live page, in a real browser."""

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

from stereo import FrameSet, InputError, Recording
from stereo.capture import Source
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
        return pages[-1], pool.submit(run_capture, source, output, guide=guide, page=pages[-1])

    with ThreadPoolExecutor(1) as pool:
        yield start
        for page in pages:
            page.finished.set()
            page.close()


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


def test_the_page_guides_a_calibration_and_then_shows_depth(tab, capturing, board, board_views, tmp_path):
    stage = Stage({"left": np.full((480, 640), 255, np.uint8), "right": np.zeros((480, 640), np.uint8)})
    page, capture = capturing(stage, tmp_path / "boards", Guide(board))
    tab.goto(page.url)
    expect(tab.locator("#prompt")).to_contain_text("No camera sees the board")
    expect(tab.locator(".exposure")).to_contain_text(["Too bright", "Too dark"])
    expect(tab.locator("#depth")).to_be_hidden()

    stage.scenes = [views for views in board_views[:4] for _ in range(2)]
    expect(tab.locator("#saved")).to_have_text("4")
    expect(tab.locator("#prompt")).to_contain_text("Move the board")
    expect(tab.locator("#advice")).to_contain_text("at least 6 more")
    for kind, text in {"corners": "54 corners", "focus": "Sharp", "exposure": "good", "coverage": "% covered"}.items():
        expect(tab.locator(f".{kind}")).to_contain_text([text, text])
    expect(tab.locator("#skew")).to_have_text("0.04 ms")
    wait_for_colour(tab, ".camera canvas", "r > 240 && g < 80")
    tab.screenshot(path=tmp_path / "guiding.png")

    stage.scenes = [views for views in board_views[4:] for _ in range(2)]
    expect(tab.locator("#prompt")).to_contain_text("Calibrated")
    expect(tab.locator("#depth .note")).to_contain_text("m away")
    wait_for_colour(tab, "#depth canvas", "Math.abs(r - b) > 80")
    tab.screenshot(path=tmp_path / "depth.png")
    tab.click("#finish")
    expect(tab.locator("#prompt")).to_contain_text("has ended")
    assert capture.result(60).frames == len(Recording(tmp_path / "boards")) >= 10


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
