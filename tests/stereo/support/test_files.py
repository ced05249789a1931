import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from stereo import InputError
from stereo.support.files import atomic_file, atomic_folder, claim_file, claim_folder, write_file


def test_a_file_is_replaced_only_when_asked(tmp_path):
    path = tmp_path / "новый" / "rig.json"
    write_file(path, "first")
    with pytest.raises(InputError, match=r"rig\.json already exists.*--overwrite"):
        write_file(path, "second")
    assert path.read_text() == "first"
    write_file(path, "second", overwrite=True)
    assert path.read_text() == "second"


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "rig.json"
    path.write_text("old")
    with pytest.raises(RuntimeError), atomic_file(path, overwrite=True) as draft:
        draft.write_text("half")
        raise RuntimeError
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("rig.json", "old")]


def test_a_failed_folder_leaves_nothing(tmp_path):
    with pytest.raises(RuntimeError), atomic_folder(tmp_path / "out") as draft:
        (draft / "half.txt").write_text("half")
        raise RuntimeError
    assert list(tmp_path.iterdir()) == []


def test_overwriting_a_folder_keeps_the_users_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "report.html").write_text("old")
    with atomic_folder(tmp_path, overwrite=True) as draft:
        (draft / "report.html").write_text("new")
    assert {entry.name: entry.read_text() for entry in tmp_path.iterdir()} == {
        "notes.txt": "mine",
        "report.html": "new",
    }


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def work(tmp_path, monkeypatch):
    for name in ("site/photos/left/01.png", "site/rig.json", "elsewhere/notes.txt"):
        write_file(tmp_path / name, name)
    (tmp_path / "shortcut").symlink_to(tmp_path / "site/photos")
    (tmp_path / "elsewhere/rig.json").symlink_to(tmp_path / "site/rig.json")
    monkeypatch.chdir(tmp_path / "site")
    return tmp_path


@pytest.mark.parametrize(
    ("output", "given"),
    [
        ("photos", "photos"),
        ("../site/photos/", "./photos"),
        ("../shortcut", "photos"),
        ("photos", "../shortcut"),
        (".", "photos"),
        ("..", "photos"),
        (".", "rig.json"),
        (".", "../elsewhere/rig.json"),
        ("../elsewhere", "../elsewhere/rig.json"),
        ("photos/left", "../shortcut/left/01.png"),
    ],
)
def test_a_folder_that_is_or_holds_an_input_is_refused_even_with_overwrite(work, output, given):
    before = contents(work)
    with pytest.raises(InputError, match="never replaced"), claim_folder(output, overwrite=True, inputs=[None, given]):
        pass
    assert contents(work) == before


@pytest.mark.parametrize("output", ["rig.json", "photos/../rig.json", "../elsewhere/rig.json"])
def test_an_input_file_is_refused_by_any_name(work, output):
    with pytest.raises(InputError, match="is the input"), claim_file(output, overwrite=True, inputs=["rig.json"]):
        pass


def test_an_output_may_lie_within_an_input_folder(work):
    for _ in range(2):
        with atomic_folder("photos/depth", overwrite=True, inputs=["photos", "photos/left/01.png"]) as draft:
            (draft / "01.png").write_text("depth")
    assert contents(work / "site/photos") == {"left/01.png": b"site/photos/left/01.png", "depth/01.png": b"depth"}


def test_a_link_within_the_output_does_not_lead_to_the_input(work):
    (work / "elsewhere/left").symlink_to(work / "site/photos/left")
    before = contents(work)
    output = atomic_folder(work / "elsewhere", overwrite=True, inputs=["photos/left/01.png"])
    with pytest.raises(InputError, match="never replaced"), output as draft:
        write_file(draft / "notes.txt", "new")
        write_file(draft / "left/01.png", "rectified")
    assert contents(work) == before


def test_a_folder_of_only_hidden_files_is_not_taken(tmp_path):
    (tmp_path / ".DS_Store").write_text("")
    with atomic_folder(tmp_path) as draft:
        (draft / "report.html").write_text("new")
    assert set(contents(tmp_path)) == {".DS_Store", "report.html"}


def test_a_claim_nests_in_its_thread_and_is_refused_to_another(tmp_path):
    def claim():
        with claim_folder(tmp_path / "out", overwrite=True):
            pass

    with claim_folder(tmp_path / "out"), ThreadPoolExecutor(1) as pool:
        claim()
        pool.submit(write_file, tmp_path / "out/left/01.png", "photo").result()
        with pytest.raises(InputError, match="Another command is writing"):
            pool.submit(claim).result()
    assert contents(tmp_path) == {"out/left/01.png": b"photo"}


@pytest.fixture
def writer():
    """Start a command that has written half of an output, and waits."""
    script = """
import sys, time
from stereo.cli.shell import build_app
from stereo.support import files

def write(kind: str, output: str):
    with vars(files)[kind](output) as draft:
        (draft / "half" if draft.is_dir() else draft).write_text("half")
        print(flush=True)
        time.sleep(60)

build_app("", [write])()
"""
    with ExitStack() as stack:

        def start(write, output):
            command = [sys.executable, "-c", script, "write", write.__name__, output]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            assert process.stdout.readline()
            return process

        yield start


@pytest.mark.parametrize("write", [atomic_file, atomic_folder])
def test_a_second_command_is_refused_until_the_first_is_killed(tmp_path, writer, write):
    first = writer(write, tmp_path / "out")
    with pytest.raises(InputError, match="Another command is writing"), write(tmp_path / "out", overwrite=True):
        pass
    first.kill()
    first.wait()
    with write(tmp_path / "out") as draft:
        (draft / "whole" if draft.is_dir() else draft).write_text("whole")
    assert list(contents(tmp_path).values()) == [b"whole"]
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch.")
def test_a_terminated_command_leaves_nothing(tmp_path, writer):
    process = writer(atomic_folder, tmp_path / "new" / "out")
    process.terminate()
    assert process.wait() != 0
    assert list(tmp_path.iterdir()) == []


def test_a_killed_commands_draft_goes_with_the_next_output_beside_it_but_a_live_one_stays(tmp_path, writer):
    killed = writer(atomic_file, tmp_path / "killed.onnx")
    writer(atomic_file, tmp_path / "live.onnx")
    killed.kill()
    killed.wait()
    with claim_file(tmp_path / "other.onnx"):
        pass
    assert ["live" in entry.name for entry in tmp_path.iterdir()] == [True]


def test_a_folder_whose_writer_died_while_moving_its_files_is_completed(tmp_path):
    script = """
import os, pathlib, sys
from stereo.support.files import atomic_folder
with atomic_folder(sys.argv[1]) as draft:
    for name in "abc":
        (draft / name).write_text(name)
    pathlib.Path.replace = lambda source, target: (os.replace(source, target), os._exit(1))
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 1
    with claim_folder(tmp_path, overwrite=True):
        pass
    assert contents(tmp_path) == {"a": b"a", "b": b"b", "c": b"c"}
