from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from playwright.sync_api import expect

from detection.site import ReviewPage

MARKS = (200, 100, 20), (320, 240, 16), (100, 280, 20)


@pytest.fixture
def served(rounds):
    rounds.visit(1, rounds.photo(*MARKS))
    with ReviewPage(rounds.site) as page:
        yield page.url


@pytest.fixture
def review(browser, served):
    pages, troubles = [], []

    def review(**options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda one: one.url.startswith(served) or troubles.append(one.url))
        page.goto(served)
        expect(page.locator("#count")).to_have_text("3 of 3")
        return page

    yield review
    for page in pages:
        page.close()
    assert troubles == []


def reviews(rounds):
    return [(one.label, one.review) for one in sorted(rounds.site.defects(), key=lambda one: one.id)]


def test_a_queue_is_cleared_by_keyboard_and_a_slip_is_undone(review, rounds):
    page, name = review(), "<img src=x> & co"
    expect(page.locator("#before")).to_have_js_property("naturalWidth", 224)
    for keys, left in [("jd", 2), ("u", 3), ("c", 2), ("kd", 1)]:
        page.keyboard.type(keys)
        expect(page.locator("#count")).to_have_text(f"{left} of 3")
    page.keyboard.type(f"l{name}\n")
    expect(page.locator("#empty")).to_be_visible()
    assert reviews(rounds) == [("change", "dismissed"), ("change", "confirmed"), (name, "confirmed")]
    page.select_option("#show", "all")
    expect(page.locator("#queue b").last).to_have_text(name)
    page.click("[data-tab=decisions]")
    expect(page.locator("#log li")).to_have_count(5)


def test_a_tablet_taps_a_decision_and_draws_a_zone(review, rounds):
    page = review(viewport={"width": 768, "height": 1024}, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 768
    assert min(button.bounding_box()["height"] for button in page.locator("button:visible").all()) >= 44
    page.tap("[data-kind=accept]")
    expect(page.locator("#count")).to_have_text("2 of 3")
    page.tap("[data-tab=decisions]")
    page.tap("#log button")
    expect(page.locator("#count")).to_have_text("3 of 3")
    page.tap("[data-tab=zones]")
    expect(page.locator("#baseline")).to_have_js_property("naturalWidth", 480)
    box = page.locator("#baseline").bounding_box()
    touch = page.context.new_cdp_session(page)
    for kind, corner in [("touchStart", [(180, 80)]), ("touchMove", [(240, 130)]), ("touchEnd", [])]:
        points = [{"x": box["x"] + x * box["width"] / 480, "y": box["y"] + y * box["height"] / 360} for x, y in corner]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#said")).to_contain_text("marked a zone over")
    assert rounds.site.decisions()[-1].polygon[2] == pytest.approx((240, 130), abs=1)
    expect(page.locator("#count")).to_have_text("2 of 3")


def test_a_picture_that_a_later_visit_has_outdated_is_not_judged(review, rounds):
    page = review()
    rounds.visit(2, rounds.photo(*MARKS))
    page.keyboard.press("a")
    expect(page.locator("#said")).to_contain_text("A later visit")
    assert len(rounds.site.decisions()) == 1
    page.keyboard.press("a")
    expect(page.locator("#count")).to_have_text("2 of 3")


def test_only_its_own_page_gives_orders(served, rounds):
    rounds.site.confirm(rounds.site.defects()[0].id)
    own = f"http://{urlsplit(served).netloc}"

    def status(url, **headers):
        request = Request(url, b"{}", {"Content-Type": "application/json", **headers})
        try:
            return build_opener(ProxyHandler({})).open(request).status
        except HTTPError as error:
            return error.code

    assert urlsplit(served).hostname == "127.0.0.1"
    assert status(f"{served}undo") == status(f"{served}undo", Origin="http://other.example") == 403
    assert status(f"{served}undo", Origin="http://other.example", Host="other.example") == 400
    assert status(f"{own}/undo", Origin=own) == 404
    assert status(f"{served}judge", Origin=own) == 400
    assert not rounds.site.decisions()[-1].undone
    assert status(f"{served}undo", Origin=own) == 200
