import numpy as np
import pytest

import stereo
from detection import Inspection, Inspector, Rules, run_inspection
from detection.views import Scope
from stereo.support.errors import InputError
from tests.detection.site.conftest import Inbox

CRACK, LONGER, BURN = (200, 100, 20), (200, 100, 60), (320, 240, 16)


def changes(inspection):
    return [one.change for one in (*inspection.findings, *inspection.not_seen, *inspection.gone)]


def verdicts(inspection):
    return {one.name: (one.status, *(problem.cause for problem in one.problems)) for one in inspection.assets}


def test_a_defect_keeps_its_id_from_new_to_gone_and_alerts_only_when_new_or_grown(rounds):
    sound = rounds.visit(1, rounds.photo())
    assert verdicts(sound) == {"door": ("clean",)}
    assert sound.assets[0].seen_share > 0.8

    [new] = rounds.visit(2, rounds.photo(CRACK)).findings
    assert (new.change, [alert.detail.id for alert in rounds.alerts]) == ("new", [new.id])
    assert new.position_in_asset_m == pytest.approx([-0.06, -0.152, 1], abs=0.006)

    [same] = rounds.visit(3, rounds.photo(CRACK, x=40)).findings
    assert (same.id, same.change, rounds.alerts) == (new.id, "unchanged", [])

    [grown] = rounds.visit(4, rounds.photo(LONGER, x=25)).findings
    assert (grown.id, grown.change, grown.growth.dimension) == (new.id, "grown", "length")
    assert abs(grown.growth.by_m - 0.08) < grown.growth.interval_m < 0.03
    assert [one.length_m for one in grown.history] == pytest.approx([0.04, 0.04, 0.12], abs=0.008)
    assert "grown" in rounds.alerts[0].text

    repaired = rounds.visit(5, rounds.photo())
    assert ([one.id for one in repaired.gone], verdicts(repaired)) == ([new.id], {"door": ("clean",)})
    assert Inspection.load(rounds.folder / "out/findings.json").gone[0].change == "gone"
    assert changes(rounds.visit(6, rounds.photo())) == []

    [back] = rounds.visit(7, rounds.photo(LONGER)).findings
    assert (back.id, back.change, len(rounds.alerts)) == (new.id, "new", 1)


def test_growth_too_slow_for_any_one_visit_adds_up(rounds):
    found = [rounds.visit(1 + step, rounds.photo((200, 100, 40 + 4 * step))).findings[0] for step in range(6)]
    first = next(one for one in found if one.change == "grown")
    assert (found[1].change, first.growth.since.month) == ("unchanged", 1)


def test_a_defect_out_of_sight_is_not_gone_and_its_asset_is_not_clean(rounds):
    rounds.visit(1, rounds.photo((70, 100, 20), x=0))
    later = rounds.visit(2, rounds.photo(x=110))
    assert (changes(later), verdicts(later)) == (["not seen"], {"door": ("not inspected", "not seen")})
    assert changes(rounds.visit(3, rounds.photo((70, 100, 20), x=0))) == ["unchanged"]


def test_what_comes_wholly_into_view_has_not_grown(rounds, told, boxes):
    rounds.site.add_baseline(rounds.estimator, [rounds.photo(x=100)], "door")
    model = told(boxes(("crack", [445, 100, 480, 108])))
    [cut] = rounds.visit(1, rounds.photo((445, 100, 80), x=0), detectors=[model]).findings
    [whole] = rounds.visit(2, rounds.photo((445, 100, 80), x=90)).findings
    assert (cut.cut_off, whole.cut_off, whole.id, whole.change) == (True, False, cut.id, "unchanged")


def test_a_fuller_or_broken_outline_of_the_same_mark_is_no_news(rounds, told, boxes):
    rounds.site.mark_zone("door", [(150, 60), (330, 60), (330, 150), (150, 150)])  # Only the model looks here.

    def visit(month, length, *spans):
        model = told(boxes(*(("crack", [left, 100, right, 108]) for left, right in spans)))
        return changes(rounds.visit(month, rounds.photo((200, 100, length)), detectors=[model]))

    assert visit(1, 60, (190, 220)) == ["new"]
    assert visit(2, 60, (190, 250)) == ["unchanged"]
    assert visit(3, 60, (190, 228), (232, 250)) == ["unchanged", "unchanged"]
    assert "grown" in visit(4, 110, (190, 300))


def test_a_small_defect_where_a_large_one_was_is_new(rounds):
    rounds.visit(1, rounds.photo((200, 100, 100)))
    assert changes(rounds.visit(2, rounds.photo((240, 125, 12)))) == ["new", "gone"]


def test_a_visit_that_shows_too_little_does_not_pass_and_the_rest_can_follow(rounds, open_page):
    rounds.site.add_baseline(rounds.estimator, [rounds.wall.seen_from(x) for x in (0, 250, 500)], "door", replace=True)
    part = rounds.visit(1, rounds.photo())
    assert verdicts(part) == {"door": ("not inspected", "partly seen")}
    assert "this visit missed it" in open_page(rounds.folder / "out").inner_text("main")
    assert verdicts(rounds.visit(2, rounds.photo(), rounds.photo(x=450))) == {"door": ("clean",)}


def test_a_moving_rig_gives_one_finding_a_defect(rounds):
    [found] = rounds.visit(1, *(rounds.photo(CRACK, x=x) for x in (0, 40, 90))).findings
    assert (found.frames_seen, len(rounds.alerts)) == (3, 1)


def test_assets_are_recognised_and_a_skipped_one_is_listed(rounds, wall):
    other = wall(seed=1)
    rounds.site.add_baseline(rounds.estimator, [other.seen_from(0)], "hatch")
    both = rounds.visit(1, rounds.photo(CRACK, on=other), rounds.photo())
    assert verdicts(both) == {"hatch": ("defective",), "door": ("clean",)}
    assert verdicts(rounds.visit(2, rounds.photo())) == {"door": ("clean",), "hatch": ("not inspected", "not seen")}
    assert verdicts(rounds.visit(3, rounds.photo(), asset="door")) == {"door": ("clean",)}

    misnamed = rounds.visit(4, rounds.photo(on=other), asset="door")
    assert verdicts(misnamed) == {"door": ("not inspected", "not recognised")}
    assert "It shows 'hatch'" in str(misnamed.assets[0])
    assert verdicts(rounds.visit(5, rounds.photo(), asset="Door")) == {"Door": ("not inspected", "no baseline")}
    stranger = rounds.visit(6, rounds.photo(on=wall(seed=2)))
    assert verdicts(stranger)["unnamed asset"] == ("not inspected", "not recognised")


def test_look_alikes_need_a_name(rounds):
    rounds.site.add_baseline(rounds.estimator, [rounds.wall.seen_from(5)], "twin")
    unsure = rounds.visit(1, rounds.photo(CRACK))
    assert {status for status, *_ in verdicts(unsure).values()} == {"not inspected"}
    assert "'door' or 'twin'" in str(unsure.assets[0]) and "tag or a name" in str(unsure.assets[0])
    assert rounds.site.defects() == []
    assert verdicts(rounds.visit(1, rounds.photo(CRACK), asset="twin")) == {"twin": ("defective",)}


def test_tags_tell_look_alikes_apart_and_are_the_origin(rounds, wall):
    rules = Rules(tags={"assets": {1: "left", 2: "right"}})
    walls = {"left": wall(seed=3).tagged(1, 240, 200), "right": wall(seed=3).tagged(2, 240, 200)}
    for name, one in walls.items():
        rounds.site.add_baseline(rounds.estimator, [one.seen_from(0)], name, rules=rules)
    found = rounds.visit(1, rounds.photo(on=walls["left"]), rounds.photo(CRACK, on=walls["right"]), rules=rules)
    assert [verdicts(found)[name] for name in walls] == [("clean",), ("defective",)]
    assert found.findings[0].position_in_asset_m == pytest.approx([-0.06, -0.192, 0], abs=0.008)


def test_another_detector_names_a_change_and_its_own_finding_is_gone_only_if_it_ran(rounds, told, boxes):
    model = told(boxes(("crack", [190, 100, 210, 108]), ("dent", [300, 200, 330, 230])))
    first = rounds.visit(1, rounds.photo(CRACK), detectors=[model])
    assert {one.label: one.other_labels for one in first.findings} == {"crack": ("change",), "dent": ()}
    assert first.assets[0].looked_for == ("crack", "dent")
    without = rounds.visit(2, rounds.photo(CRACK))
    assert (changes(without), without.findings[0].label) == (["unchanged", "not seen"], "crack")
    assert changes(rounds.visit(3, rounds.photo(CRACK), detectors=[told()])) == ["unchanged", "gone"]


def test_another_class_that_looks_different_is_new_again(rounds, told, boxes):
    def visit(month, label, shade):
        model = told(boxes((label, [190, 100, 210, 108])))
        return rounds.visit(month, rounds.photo(CRACK, shade=shade), detectors=[model]).findings[0].change

    assert [visit(1, "crack", 15), visit(2, "dent", 15), visit(3, "dent", 250)] == ["new", "unchanged", "new"]


def test_a_dismissal_lasts_until_the_spot_changes_and_can_be_undone(rounds):
    [found] = rounds.visit(1, rounds.photo(CRACK)).findings
    decision = rounds.site.dismiss(found.id[:6])
    later = rounds.visit(2, rounds.photo(CRACK, x=30))
    assert ([one.id for one in later.dismissed], verdicts(later)) == ([found.id], {"door": ("clean",)})
    assert (later.findings, rounds.alerts) == ((), [])

    rounds.site.undo(decision.number)
    assert [one.review for one in rounds.site.defects()] == [None]
    assert rounds.site.decisions()[-1].undone >= decision.time
    rounds.site.dismiss(found.id)
    [again] = rounds.visit(3, rounds.photo(CRACK, shade=250)).findings
    assert (again.id, again.change, again.review, len(rounds.alerts)) == (found.id, "new", None, 1)

    rounds.site.dismiss(found.id)
    assert changes(rounds.visit(4, rounds.photo(LONGER, shade=250))) == ["grown"]


def test_a_confirmation_also_labels_the_defect_before_it_grew(rounds, tmp_path):
    rounds.visit(1, rounds.photo(CRACK))
    rounds.site.relabel(rounds.visit(2, rounds.photo(LONGER)).findings[0].id, "crack")
    assert rounds.site.write_labels(tmp_path / "data").boxes == {"crack": 2}


def test_a_relabelled_defect_takes_its_class_and_severity(rounds, told):
    [found] = rounds.visit(1, rounds.photo(CRACK)).findings
    rounds.site.relabel(found.id, "crack")
    rules = Rules(classes={"crack": {"severity": "critical"}})
    [later] = rounds.visit(2, rounds.photo(CRACK), detectors=[told()], rules=rules).findings
    assert (later.label, later.severity, later.review) == ("crack", "critical", "confirmed")


def test_accepting_a_repair_accepts_no_other_defect_in_its_photo(rounds):
    patch, burn = sorted(rounds.visit(1, rounds.photo(LONGER, BURN)).findings, key=lambda one: one.xyxy[0])
    rounds.site.accept(patch.id)
    later = rounds.visit(2, rounds.photo(LONGER, BURN, x=30))
    assert ([one.id for one in later.findings], later.dismissed, later.gone) == ([burn.id], (), ())
    assert sorted(changes(rounds.visit(3, rounds.photo(BURN)))) == ["new", "unchanged"]  # The patch has fallen off.

    rounds.site.undo()
    assert patch.id in [one.id for one in rounds.visit(4, rounds.photo(LONGER, BURN)).findings]


def test_a_defect_that_is_gone_cannot_be_accepted(rounds):
    [found] = rounds.visit(1, rounds.photo(CRACK)).findings
    rounds.visit(2, rounds.photo())
    with pytest.raises(InputError, match="is gone"):
        rounds.site.accept(found.id)


@pytest.mark.parametrize("drawn", [True, False])
def test_a_zone_is_marked_once(rounds, drawn):
    [found] = rounds.visit(1, rounds.photo(CRACK)).findings
    polygon = [(180, 80), (240, 80), (240, 130), (180, 130)]
    rounds.site.mark_zone("door", polygon) if drawn else rounds.site.judge("zone", found.id)
    later = rounds.visit(2, rounds.photo((196, 92, 22), BURN, shade=250))
    assert [round(one.xyxy[1], -1) for one in later.findings] == [240]
    assert later.gone == ()
    rounds.site.undo()
    assert len(rounds.visit(3, rounds.photo(CRACK, BURN)).findings) == 2


def test_a_second_baseline_visit_teaches_what_changes_by_design(rounds):
    photos = [rounds.photo(CRACK)]
    recorded = rounds.site.add_baseline(rounds.estimator, photos, "door")
    assert (recorded.views, recorded.total_views) == (1, 2) and 0 < recorded.varying_share < 0.05
    assert rounds.site.add_baseline(rounds.estimator, photos, "door").views == 0
    assert rounds.visit(1, rounds.photo(CRACK, shade=250)).findings == ()


def test_a_baseline_visit_cannot_hide_a_confirmed_defect(rounds):
    rounds.site.confirm(rounds.visit(1, rounds.photo(CRACK)).findings[0].id)
    with pytest.raises(InputError, match="would be ignored"):
        rounds.site.add_baseline(rounds.estimator, [rounds.photo(CRACK)], "door")
    assert rounds.site.add_baseline(rounds.estimator, [rounds.photo(BURN)], "door").views == 1


def test_a_baseline_takes_neither_another_asset_nor_spoiled_frames(rounds, wall):
    other = wall(seed=1)
    with pytest.raises(InputError, match="don't line up"):
        rounds.site.add_baseline(rounds.estimator, [other.seen_from(0)], "door")
    dark = {name: image // 20 for name, image in other.seen_from(0).items()}
    with pytest.raises(InputError, match="Nothing can be recorded"):
        rounds.site.add_baseline(rounds.estimator, [dark], "hatch")
    assert rounds.site.assets == ["door"]

    rounds.visit(1, rounds.photo(CRACK))
    recorded = rounds.site.add_baseline(rounds.estimator, [dark, other.seen_from(0)], "door", replace=True)
    assert (recorded.total_views, len(recorded.left_out), rounds.site.defects()) == (1, 1, [])
    rounds.site.undo(rounds.site.decisions()[-1].number)
    assert changes(rounds.visit(2, rounds.photo(CRACK))) == ["unchanged"]


def test_an_unmeasurable_finding_keeps_its_id(rounds, told, boxes):
    model = told(boxes(("dent", [2, 150, 22, 170])), Scope(classes=("dent",)))  # Only one camera sees this band.
    first, second = (rounds.visit(month, rounds.photo(x=0), detectors=[model]).findings[0] for month in (1, 2))
    assert (first.size_m, second.id, second.change) == (None, first.id, "unchanged")
    model.answers = boxes(("dent", [2, 130, 22, 190]))
    [third] = rounds.visit(3, rounds.photo((2, 132, 20), (2, 180, 20), x=0), detectors=[model]).findings[:1]
    assert (third.id, third.change) == (first.id, "grown")


def test_a_site_is_a_detector_like_any_other(rounds):
    result = Inspector(rounds.estimator, rounds.site)(rounds.photo(CRACK))
    assert [(one.asset, one.label) for one in result.findings] == [("door", "change")]
    assert rounds.site.detect(result.view).xyxy == pytest.approx(np.array([[190, 100, 210, 108]]), abs=3)
    assert rounds.site.defects() == []


def test_a_live_run_alerts_before_it_ends_and_only_once(rounds, monkeypatch):
    monkeypatch.setattr("detection.inspection.delivery.CHECKPOINT_AFTER_NEWS_S", 0)
    inbox = Inbox()

    def until_alerted():
        for _ in range(3000):
            yield rounds.photo(CRACK)
            if inbox:
                return

    source = stereo.capture.as_source(until_alerted(), live=True)
    run_inspection(Inspector(rounds.estimator, rounds.site), source, rounds.folder / "out", alerts=inbox)
    assert [alert.kind for alert in inbox] == ["finding", "verdict"]
    assert [len(one.history) for one in rounds.site.defects()] == [1]


def test_the_report_leads_with_the_changes(rounds, open_page):
    rounds.visit(1, rounds.photo(CRACK, (100, 280, 20), (350, 60, 20)))
    rounds.visit(2, rounds.photo(LONGER, BURN, (100, 280, 20)))
    page = open_page(rounds.folder / "out")
    assert page.inner_text("#verdict").startswith("1 new, 1 grown, 1 gone.")
    assert page.locator("h2").first.inner_text() == "What changed"
    assert page.locator("#changes .grown figcaption").all_inner_texts() == [
        "1 January 2026",
        "This visit",
        "Length over time",
    ]
    assert page.locator("#changes .new figcaption").all_inner_texts() == ["Baseline", "This visit"]
    page.select_option("[name=change]", "grown")
    assert page.locator("#changes .change:visible").count() == page.locator("#defects tbody tr:visible").count() == 1
    rows = (rounds.folder / "out/findings.csv").read_text("utf-8-sig").splitlines()
    assert rows[0].endswith('"change","review","grown_in","grown_by_m","grown_by_interval_m"')
    assert sum('"grown","","length",0.0' in row for row in rows) == 1
