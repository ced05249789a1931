import os
import shutil
from pathlib import Path

import pytest

import stereo
from detection import Detections, Rules
from detection.inspection import InspectorRecipe, find_recordings, inspect_archive, run_inspection
from stereo.capture import record

VERSION_1 = Path(__file__).parent / "version1"
PAIR = ("left", "right")
looked_at = []


def counting_detector():
    return lambda image: looked_at.append(1) or Detections.empty()


@pytest.fixture
def save(wall, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row = wall()

    def save(*folders, number=1):
        for folder in folders:
            for name, image in row.seen_from().items():
                stereo.write_image(f"{folder}/{name}{number}.bmp", image, overwrite=True)

    return save


@pytest.fixture
def inspect(save):
    """Inspect an archive, and give the statuses and how many frame sets were looked at."""

    def inspect(folder="site", output="out", rules=None, **options):
        looked_at.clear()
        recipe = InspectorRecipe(VERSION_1 / "rig.json", counting_detector, rules or Rules(), (0.6, 2.0))
        inspection = inspect_archive(recipe, find_recordings(folder, PAIR), output, **options)
        return {asset.name: asset.status for asset in inspection.assets}, len(looked_at)

    return inspect


def touch(folder, files):
    for file in files.split():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).touch()


def pairs(*folders):
    return " ".join(f"{folder}/{name}.png" for folder in folders for name in PAIR)


PICTURE = f"pictures/{'0a' * 12}.jpg"
DEEP = "/".join("abcdefghij")


@pytest.mark.parametrize(
    ("files", "recordings"),
    [
        ("left/1.png right/1.png", ["."]),
        (pairs("01", "02"), ["."]),
        (pairs("a", "b", ".trash", "__MACOSX/a"), ["a", "b"]),
        ("1/left/1.png 1/right/1.png 2/left/1.png 2/right/1.png", ["1", "2"]),
        (f"{pairs('x/a', 'y/a')} y/notes/a.txt out/findings.json", ["x/a", "y/a", "y/notes"]),
        (pairs("$a", "@b", "__c", "progress"), ["$a", "@b", "__c", "progress"]),
        (f"{pairs('x/a', 'y/b')} x/progress/notes.txt y/b/findings.json y/b/report.html", ["x/a", "y/b"]),
        (pairs("z", DEEP), [DEEP, "z"]),
        (f"{pairs('a', 'b')} walk.mp4 c/d/1.heic", ["walk.mp4", "a", "b", "c"]),
        (pairs(".", "a"), [".", "a"]),
        (f"cam0/left.png left/1.png right/1.png {pairs('retake')}", [".", "retake"]),
        (f"{pairs('a', 'b')} out/findings.json out/{PICTURE} out/clouds/1.ply", ["a", "b"]),
    ],
)
def test_every_recording_of_an_archive_is_found(tmp_path, files, recordings):
    touch(tmp_path, files)
    assert find_recordings(tmp_path, PAIR) == [tmp_path / name for name in recordings]


@pytest.mark.parametrize(
    ("files", "recordings"),
    [
        ("a_1.jpg a_2.jpg b.mp4", ["."]),
        ("1/a.jpg 2/a.jpg", ["1", "2"]),
        (f"a.jpg pole/a.jpg out/findings.json out/{PICTURE}", [".", "pole"]),
        ("a.jpg findings.json report.html pictures/mine.jpg", [".", "pictures"]),
    ],
)
def test_for_one_camera_each_folder_of_photos_is_a_recording(tmp_path, files, recordings):
    touch(tmp_path, files)
    assert find_recordings(tmp_path, None) == [tmp_path / name for name in recordings]


def test_a_dead_link_is_listed_and_a_loop_is_not_followed(inspect, save):
    save("site/a")
    Path("site/loop").symlink_to(Path("site").resolve())
    Path("site/share").symlink_to("absent")
    assert inspect() == ({"a": "nothing found", "share": "not inspected"}, 1)


def test_a_recording_within_a_recording_is_counted_once_and_a_stray_video_is_named(inspect, save):
    save("site/a", "site/a/retake", "site/b")
    Path("site/walk.mp4").write_bytes(b"cut")
    passed = dict.fromkeys(["a", "retake", "b"], "nothing found")
    assert inspect() == ({"walk.mp4": "not inspected", **passed}, 3)


def test_an_index_that_grew_is_inspected_again(inspect, wall):
    record([wall().seen_from(x) for x in (0, 100)], "site/a")
    index = Path("site/a/sets.jsonl")
    whole = index.read_text()
    index.write_text(whole.splitlines(keepends=True)[0])
    assert inspect() == ({"a": "not inspected"}, 1)
    index.write_text(whole)
    assert inspect() == ({"a": "nothing found"}, 2)
    assert inspect()[1] == 0


def test_an_archive_that_was_moved_added_to_or_partly_retaken_resumes(inspect, save):
    save("site/a", "site/b")
    assert inspect()[1] == 2
    save("site/b")
    assert inspect()[1] == 1
    save("site/a", "site/b", number=2)
    assert inspect()[1] == 4
    Path("site").rename("moved")
    assert inspect("moved")[1] == 0


@pytest.mark.parametrize("other", ["elsewhere", "at the same path", "sharing a recording"])
def test_another_archive_is_never_taken_for_a_resume(inspect, save, other):
    save("site/a", "site/b")
    inspect()
    report, folder = Path("out/findings.json").read_bytes(), "site" if other == "at the same path" else "next"
    if other == "sharing a recording":
        shutil.copytree("site/a", "next/a")
    save(*(f"{folder}/{name}" for name in ("b" if other == "sharing a recording" else "ab")))
    with pytest.raises(stereo.InputError, match="report of other photos"):
        inspect(folder)
    assert Path("out/findings.json").read_bytes() == report
    assert inspect(folder, overwrite=True)[1] == 2


def test_an_archive_does_not_resume_over_a_report_that_replaced_its_own(inspect, inspect_wall, save):
    save("site/a", "site/b")
    inspect()
    inspect_wall(stereo.Recording("site/a"))
    with pytest.raises(stereo.InputError, match="already exists"):
        inspect()


def test_the_output_may_lie_in_the_archive_but_never_be_an_input(inspect, save):
    save("site/a", "site/b")
    assert [inspect(output="site/report")[1] for _ in range(2)] == [2, 0]
    for output in ("site", "site/a"):
        with pytest.raises(stereo.InputError, match="never replaced"):
            inspect(output=output, overwrite=True)
    inspector = InspectorRecipe(VERSION_1 / "rig.json", counting_detector).build()
    with pytest.raises(stereo.InputError, match="never replaced"):
        run_inspection(inspector, stereo.Recording("site/a"), "site/a", overwrite=True)


def test_progress_of_version_1_resumes_and_its_clean_is_not_kept(inspect, save):
    save("site/dented", "site/sound", "site/with heic")
    for file in Path("site").rglob("*.bmp"):
        os.truncate(file, 200_000)  # Version 1 knew a file by its name, size and time.
        os.utime(file, (1_700_000_000, 1_700_000_000))
    Path("site/with heic/left2.heic").write_bytes(b"\0\0\0\x18ftypheic")
    shutil.copytree(VERSION_1 / "progress", "out/progress")
    rules = Rules(classes={"dent": {"severity": "minor"}}, quality={"max_glare": 0.2})
    for _ in range(2):
        statuses, count = inspect(rules=rules)
        assert (statuses, count) == ({"dented": "defective", "sound": "nothing found", "with heic": "not inspected"}, 1)
    assert "minor" in Path("out/findings.csv").read_text("utf-8-sig")
