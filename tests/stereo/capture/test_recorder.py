"""Our own recordings."""

import errno
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from stereo import CaptureError, FrameSet, InputError, Recording, read_image
from stereo.capture import FrameInfo, Recorder, record
from stereo.capture.recorder import QUEUE_SETS
from stereo.formats.png import PngRows
from stereo.geometry import Readout

VERSION_1 = Path(__file__).parent / "recording-v1"


def numbered(count, first=0):
    return [{name: np.full((4, 6), n, np.uint8) for name in ("left", "right")} for n in range(first, first + count)]


def numbers(folder):
    return [int(frames["right"][0, 0]) for frames in Recording(folder)]


@given(arrays(st.sampled_from([np.uint8, np.uint16]), st.sampled_from([(5, 7), (5, 7, 3)])), st.booleans())
def test_pixels_return_exactly_and_as_plain_files(tmp_path_factory, image, compress):
    folder = tmp_path_factory.mktemp("recording")
    record([{"左 camera": image[:, ::-1]}], folder, compress=compress)
    [frames] = Recording(folder)
    for stored in (frames["左 camera"], read_image(folder / "左 camera" / "000000.png")):
        assert stored.dtype == image.dtype
        assert np.array_equal(stored, image[:, ::-1])


@pytest.mark.parametrize("compress", [False, True])
def test_a_large_image_opens_in_two_independent_readers(tmp_path, compress):
    image = np.random.default_rng(0).integers(0, 40, (500, 701, 3), np.uint8)
    record([{"left": image}], tmp_path, compress=compress)
    path = tmp_path / "left" / "000000.png"
    with PIL.Image.open(path) as opened:
        assert np.array_equal([np.asarray(opened), read_image(path)], [image, image])
    assert (path.stat().st_size < 0.9 * image.nbytes) == compress


def test_version_1_opens_with_its_settings_times_and_second_exposure():
    recording = Recording(VERSION_1)
    first, second = recording
    assert (recording.names, recording.settings["right"]["exposure_s"]) == (("right", "left"), 0.005)
    assert (first.key, first.skew_s, first.clock, first.pattern) == ("000000", 2e-6, "ptp", None)
    assert first.info["left"] == FrameInfo(
        serial="22001",
        number=0,
        device_time_s=12.5,
        host_time_s=1.8e9,
        bit_depth=12,
        readout=Readout((1920, 1200), (64, 32), (2, 2), (True, False)),
        path=VERSION_1 / "left" / "000000.png",
    )
    assert (second.key, second["left"][0, 0], second.for_depth["left"][0, 0]) == ("000002", 4095, 7)


def test_a_copy_of_a_recording_is_the_same_recording(tmp_path):
    record(Recording(VERSION_1), tmp_path)
    assert (tmp_path / "recording.json").read_text() == (VERSION_1 / "recording.json").read_text()
    assert list(Recording(tmp_path))[1].for_depth["left"][0, 0] == 7
    assert [frames.info["left"].readout for frames in Recording(tmp_path)][1].origin == (64, 32)


def test_it_survives_an_editor_and_the_deleting_of_bad_views(tmp_path):
    record(numbered(4), tmp_path)
    for path in (tmp_path / "recording.json", tmp_path / "sets.jsonl"):
        path.write_text(path.read_text() + "\n", "utf-8-sig", newline="\r\n")
    for name in ("left/000001.png", "right/000001.png", "left/000002.png"):
        (tmp_path / name).unlink()
    assert (numbers(tmp_path), Recording(tmp_path).orphans) == ([0, 3], {"000002": ("left",)})


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("recording.json", '"version": 1', '"version": 2', "has version 2.*Update Rigsight"),
        ("recording.json", '"left"', '"../left"', r"recording\.json is damaged"),
        ("recording.json", "{", "", r"recording\.json is damaged"),
        ("sets.jsonl", '"000002"', '"../../secret"', r"Line 2 of .*sets\.jsonl is damaged"),
    ],
)
def test_a_damaged_recording_names_the_file(tmp_path, name, old, new, message):
    folder = shutil.copytree(VERSION_1, tmp_path / "copy")
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Recording(folder)


def test_earlier_work_goes_only_when_asked_and_only_the_recording(tmp_path):
    record(numbered(3), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        record(numbered(1), tmp_path)
    record([], tmp_path, overwrite=True)
    assert numbers(tmp_path) == [0, 1, 2]
    record(numbered(1, first=9), tmp_path, overwrite=True)
    assert numbers(tmp_path) == [9]
    assert sorted(path.name for path in tmp_path.rglob("*.[pt]*")) == ["000000.png", "000000.png", "notes.txt"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (FrameSet(numbered(1)[0], key="000000"), "already holds"),
        (FrameSet(numbered(1)[0], key="../up"), "plain file names"),
        ({"left": np.zeros((4, 6), np.uint8)}, "has cameras"),
        ({"left": np.zeros((4, 6)), "right": np.zeros((4, 6))}, "uint8 or uint16"),
    ],
)
def test_a_set_that_would_be_stored_wrongly_is_refused(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        record([*numbered(1, first=5), second], tmp_path)
    assert numbers(tmp_path) == [5]


def test_the_queue_is_bounded_and_holds_its_own_copy_of_a_reused_array(tmp_path, monkeypatch):
    disk, queued, write = threading.Event(), [], PngRows.write
    monkeypatch.setattr(PngRows, "write", lambda *given, **options: disk.wait() and write(*given, **options))

    def produce():
        image = np.zeros((4, 6), np.uint8)
        with Recorder(tmp_path) as recorder:
            for number in range(QUEUE_SETS + 20):
                image[:] = number
                recorder.write({"right": image})
                queued.append(number)

    producer = threading.Thread(target=produce)
    producer.start()
    while len(queued) < QUEUE_SETS:
        time.sleep(0.01)
    time.sleep(0.1)
    held = len(queued)
    disk.set()
    producer.join()
    assert (held, numbers(tmp_path)) == (QUEUE_SETS, list(range(QUEUE_SETS + 20)))


def test_a_full_disk_stops_the_recording_and_keeps_every_finished_set(tmp_path, monkeypatch):
    write = PngRows.write

    def fill_up(rows, path, compress):
        if path.parent.name == "right" and "000005" in path.name:
            path.write_bytes(b"\x89PNG")
            raise OSError(errno.ENOSPC, "No space left on device")
        write(rows, path, compress=compress)

    monkeypatch.setattr(PngRows, "write", fill_up)
    with pytest.raises(CaptureError, match=r"No space left on device\. The 5 finished sets are intact"):
        record(numbered(30), tmp_path)
    assert numbers(tmp_path) == [0, 1, 2, 3, 4]
    assert len(list(tmp_path.glob("*/*"))) == 10


def test_an_index_cut_anywhere_gives_the_sets_before_the_cut(tmp_path):
    record(numbered(3), tmp_path)
    index = (tmp_path / "sets.jsonl").read_bytes()
    for length in range(index.index(b"\n") + 1, len(index), 3):
        (tmp_path / "sets.jsonl").write_bytes(index[:length])
        assert numbers(tmp_path) == list(range(index[: length + 1].count(b"\n")))


RECORD_FOREVER = """
import itertools, sys, numpy, stereo.capture
stereo.capture.record(
    ({name: numpy.full((300, 400), n % 256, numpy.uint8) for name in ("left", "right")} for n in itertools.count()),
    sys.argv[1],
)
"""


@pytest.mark.parametrize("delay_s", [0.0, 0.037])
def test_every_finished_set_opens_after_a_kill(tmp_path, delay_s):
    with subprocess.Popen([sys.executable, "-c", RECORD_FOREVER, tmp_path]) as process:
        while not (tmp_path / "right" / "000002.png").exists() and process.poll() is None:
            time.sleep(0.002)
        time.sleep(delay_s)
        process.kill()
    stored = numbers(tmp_path)
    assert stored == [number % 256 for number in range(len(stored))]
    assert len(stored) >= len(list(tmp_path.glob("left/*.png"))) - 1 >= 2
