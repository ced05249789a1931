"""`stereo capture`, `stereo devices`, and the options that commands share."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from stereo import Recording
from stereo.capture import CameraSettings
from stereo.cli import app
from stereo.cli.camera_options import SETTING_OPTIONS, parse_settings

PAIR = ["--basler", "left=0815-0000", "--basler", "right=0815-0001", "--region", "64x48", "--max-skew", "60s"]


@pytest.fixture(autouse=True)
def no_webcams(monkeypatch):
    monkeypatch.setattr("stereo.capture.listing.list_uvc", list)


def run(*arguments, typed=None):
    return CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False)


def test_capture_records_the_frames_asked_for_with_their_settings(tmp_path):
    result = run("capture", *PAIR, "--exposure", "1ms", "--frames", 40, "-o", tmp_path, "--json")
    totals, recording = json.loads(result.stdout), Recording(tmp_path)
    assert (result.exit_code, totals["frames"], totals["dropped"], len(recording)) == (0, 40, 0, 40)
    assert recording.settings["right"]["exposure_s"] == 0.001
    assert [frames.info["left"].number for frames in recording] == list(range(40))


def test_capture_keeps_to_a_rate(tmp_path):
    run("capture", *PAIR, "--exposure", "1ms", "--rate", 10, "--frames", 4, "-o", tmp_path)
    times = [frames.info["left"].host_time_s for frames in Recording(tmp_path)]
    assert times[-1] - times[0] > 0.15


@pytest.mark.parametrize("typed", ["\n\n\n", "\n\n\nq\n\n"])
def test_each_keypress_takes_one_set(tmp_path, typed):
    assert "Recorded 3 frame sets" in run("capture", *PAIR, "--keypress", "-o", tmp_path, typed=typed).stdout
    assert len(Recording(tmp_path)) == 3


def test_the_simulator_is_a_source(tmp_path):
    assert run("capture", "--simulate", "--frames", 1, "-o", tmp_path).exit_code == 0
    assert [frames["right"].shape for frames in Recording(tmp_path)] == [(720, 960, 3)]


@pytest.mark.skipif(os.name == "nt", reason="Windows can't send Ctrl-C to one process.")
def test_ctrl_c_ends_a_continuous_capture_cleanly(tmp_path):
    program = "import signal, stereo.cli; signal.signal(signal.SIGINT, signal.default_int_handler); stereo.cli.app()"
    command = [sys.executable, "-c", program, "capture", *PAIR, "-o", tmp_path, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while not (tmp_path / "right" / "000005.png").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        totals = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, totals["frames"]) == (0, len(Recording(tmp_path)))


def test_readers_and_ctrl_c(run_in_own_process):
    """Signals reach only a main thread, and a stray one would end the worker that runs the suite."""
    run_in_own_process("interrupt_cases.py")


def test_devices_lists_what_to_type():
    assert "--basler NAME=0815-0001" in run("devices").stdout
    listed = json.loads(run("devices", "--json").stdout)["devices"]
    assert [(device["id"], device["busy"]) for device in listed] == [("0815-0000", False), ("0815-0001", False)]


def test_devices_checks_a_rig():
    result = run("devices", "--check", *PAIR, "--frames", 5, "--json")
    assert (result.exit_code, json.loads(result.stdout)["passed"]) == (0, True)


def test_settings_apply_to_all_cameras_or_to_one():
    typed = dict.fromkeys(SETTING_OPTIONS) | {
        "exposure": ["right=500 us", "2,5MS"],
        "gain": ["left=6dB", "right=300raw"],
        "region": ["800x600+64+32"],
        "binning": ["2x2"],
        "white_balance": ["1.4:1:1,9"],
        "strobe": ["Line2"],
        "set_nodes": ["Gamma=0.8", "left.DeviceUserID=a=b"],
    }
    shared = {"region": (64, 32, 800, 600), "binning": 2, "white_balance": (1.4, 1, 1.9)}
    left_nodes = [("Gamma", "0.8"), ("DeviceUserID", "a=b")]
    assert parse_settings(typed, ["left", "right"]) == {
        "left": CameraSettings(**shared, exposure_s=0.0025, gain_db=6, strobe="Line2", nodes=left_nodes),
        "right": CameraSettings(**shared, exposure_s=0.0005, gain_raw=300, nodes=left_nodes[:1]),
    }


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "Give one source"),
        ([".", *PAIR], 2, "Give one source"),
        (["--simulate", "--exposure", "5ms"], 2, "--exposure doesn't apply to --simulate"),
        (["--basler", "0815-0000"], 2, "needs a camera's name"),
        ([*PAIR, "--basler", "left=3"], 2, "Two cameras are named 'left'"),
        ([*PAIR, "--exposure", "5000"], 2, "like 500us"),
        ([*PAIR, "--exposure", "5,000us"], 2, "like 500us"),
        ([*PAIR, "--gain", "middle=6dB"], 2, "No camera is named 'middle'"),
        ([*PAIR, "--trigger", "wire"], 2, "not a trigger"),
        ([*PAIR, "--pfs", "absent.pfs"], 1, "absent.pfs: No such file"),
        ([*PAIR, "--pixel-format", "Mono9"], 1, "It offers Mono8"),
        ([*PAIR, "--trigger", "line:Line2", "--timeout", "200ms"], 1, "No trigger came on its Line2"),
        (["--basler", "left=999"], 1, "These are: 0815-0000 (Emulation), 0815-0001"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(tmp_path, arguments, code, message):
    result = run("capture", *arguments, "-o", tmp_path / "out")
    assert (result.exit_code, result.stdout, list(tmp_path.iterdir())) == (code, "", [])
    assert message in result.stderr
