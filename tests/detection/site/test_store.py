import itertools
import os
import pickle
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from detection import Inspector, run_inspection
from detection.inspection.memory import Round
from detection.inspection.survey import Survey
from detection.site import Site, SiteError, store
from stereo import DepthEstimator, Rig
from stereo.support.errors import InputError

CRACK, LONGER = (200, 100, 20), (200, 100, 60)
VERSION_1 = Path(__file__).with_name("version1")


def story(site):
    return [(one.change, [round(size.length_m, 2) for size in one.history]) for one in site.defects()]


def evidence_of(rounds, photo):
    inspector = Inspector(rounds.estimator, rounds.site)
    survey = Survey(inspector.search, "door", "")
    survey.add(inspector(photo))
    return survey.evidence()


def in_month(rounds, month):
    return Round(rules=Inspector(rounds.estimator, rounds.site).rules, visited=datetime(2026, month, 1, tzinfo=UTC))


def files(site):
    return sorted(path.name for path in site.folder.rglob("*") if path.is_file())


def test_visits_give_one_history_in_any_order_and_however_often(rounds, tmp_path):
    visits = [evidence_of(rounds, rounds.photo(*marks)) for marks in ([CRACK], [], [CRACK], [LONGER])]
    stories = []
    for number, order in enumerate(list(itertools.permutations(range(4)))[::5]):
        site = Site(shutil.copytree(rounds.site.folder, tmp_path / str(number)))
        for index in (*order, order[0]):
            site.record(visits[index], in_month(rounds, index + 1))
        stories.append(story(site))
    [(change, lengths)] = stories[0]
    assert (change, lengths) == ("grown", pytest.approx([0.04, 0.04, 0.12], abs=0.011))
    assert all(one == stories[0] for one in stories)


def test_a_late_visit_raises_no_alert_and_a_repeat_raises_the_same(rounds):
    photo = rounds.photo(LONGER)
    rounds.visit(5, photo)
    [first], stored = rounds.alerts, files(rounds.site)
    assert rounds.visit(None, photo).findings[0].history[0].visited.month == 5
    assert ([one.id for one in rounds.alerts], files(rounds.site)) == ([first.id], stored)
    rounds.visit(2, rounds.photo(CRACK))
    assert (rounds.alerts, story(rounds.site)[0][0]) == ([], "grown")


def test_pictures_grow_with_changes_and_not_with_visits_or_frames(rounds):
    counts = []
    for month in range(1, 5):
        rounds.visit(month, *(rounds.photo(CRACK, x=5 * step) for step in range(month)))
        counts.append(len(files(rounds.site)))
    assert counts == [6, 9, 9, 9]


def test_writers_at_once_share_one_id_and_lose_nothing(rounds):
    visits = [evidence_of(rounds, rounds.photo(CRACK)) for _ in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(
            pool.map(
                lambda one, month: Site(rounds.site.folder).record(one, in_month(rounds, month)), visits, range(1, 7)
            )
        )
    assert [len(one.history) for one in rounds.site.defects()] == [6]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_any_statement_leaves_a_visit_whole_or_absent(rounds, tmp_path):
    for month in (1, 2):
        rounds.visit(month, rounds.photo(CRACK))
    visit, round_, before = evidence_of(rounds, rounds.photo(CRACK)), in_month(rounds, 3), story(rounds.site)
    outcomes = set()
    for fatal in itertools.count():
        site = Site(shutil.copytree(rounds.site.folder, tmp_path / str(fatal)))
        if (child := os.fork()) == 0:
            try:
                die_at(fatal)
                site.record(visit, round_)
            finally:
                os._exit(0)
        status = os.waitpid(child, 0)[1]
        [defect] = Site(site.folder).defects()
        outcomes.add(len(defect.history))
        assert story(site) == before or len(defect.history) == 3
        site.confirm(defect.id)
        assert site.write_labels(tmp_path / f"labels {fatal}").photos == 2  # Every file that is named is there.
        site.record(visit, round_)
        assert len(site.defects()[0].history) == 3
        if status == 0:
            break
    assert outcomes == {2, 3} and fatal > 20


def die_at(fatal):
    counter, connect = itertools.count(), sqlite3.connect

    def doomed(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(lambda _: next(counter) == fatal and os.kill(os.getpid(), 9))
        return database

    sqlite3.connect = doomed


def test_a_site_that_cannot_be_written_costs_neither_the_report_nor_the_alert(rounds):
    (rounds.site.folder / store.PICTURES).write_text("in the way")
    found = rounds.visit(1, rounds.photo(CRACK))
    assert ([one.change for one in found.findings], len(rounds.alerts), found.complete) == (["new"], 1, False)
    assert "could not be stored" in str(found.assets[0])
    assert rounds.site.defects() == []


def test_a_copy_under_an_odd_name_goes_on_alone(rounds, tmp_path):
    [found] = rounds.visit(1, rounds.photo(CRACK)).findings
    copied = shutil.copytree(rounds.site.folder, tmp_path / "Süd #2 50%?", copy_function=shutil.copyfile)
    shutil.rmtree(rounds.site.folder)
    rounds.site = pickle.loads(pickle.dumps(Site(copied)))
    assert [(one.id, one.change) for one in rounds.visit(2, rounds.photo(LONGER)).findings] == [(found.id, "grown")]


def small_view(picture, x):
    """The wall, as the small rig of the stored site sees it."""
    return {"left": picture[:200, x:][:, :260].astype("u1"), "right": picture[:200, x + 40 :][:, :260].astype("u1")}


def test_a_stored_site_of_version_1_goes_on(wall, tmp_path):
    site = Site(shutil.copytree(VERSION_1, tmp_path / "site"))
    [known] = site.defects()
    assert (known.label, known.review, site.assets) == ("crack", "confirmed", ["door"])

    picture = wall().picture
    picture[100:108, 120:180] = 15
    inspector = Inspector(DepthEstimator(Rig.load(VERSION_1.with_suffix(".json")), (0.6, 2.0), threads=1), site)
    [found] = run_inspection(inspector, [small_view(picture, 8)], tmp_path / "out").findings
    assert (found.id, found.label, found.change) == (known.id, "crack", "grown")


def test_what_is_no_site_is_refused_and_left_alone(rounds, tmp_path):
    with pytest.raises(InputError, match="not a site"):
        Site(tmp_path / "misspelt")
    with pytest.raises(InputError, match="holds other things"):
        Site(rounds.save("photos", rounds.photo()), create=True)
    assert not (tmp_path / "misspelt").exists() and len(list((tmp_path / "photos").iterdir())) == 2
    with pytest.raises(InputError, match="never replaced"):
        run_inspection(Inspector(rounds.estimator, rounds.site), [rounds.photo()], rounds.site.folder, overwrite=True)

    next(rounds.site.folder.glob("baselines/*/*.npz")).unlink()
    with pytest.raises(SiteError, match="Copy the whole site"):
        Inspector(rounds.estimator, Site(rounds.site.folder))(rounds.photo())
    database = rounds.site.folder / store.DATABASE
    with closing(sqlite3.connect(database)) as opened:
        opened.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="version 2"):
        Site(rounds.site.folder)
    database.write_bytes(b"not a database" * 100)
    with pytest.raises(SiteError, match=r"site\.sqlite"):
        Site(rounds.site.folder, create=True)
