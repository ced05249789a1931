"""GenTL cameras: on the real producer that comes with GenICam's Python package, and on fakes for triggers."""

import json
import math
import signal
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import genicam
import numpy as np
import pytest
from harvesters.util.pfnc import Dictionary
from typer.testing import CliRunner

from stereo import CaptureError, InputError, Recording
from stereo.capture import CameraSettings, GentlSource, list_devices
from stereo.capture.free_running import Inbox
from stereo.capture.genicam import pump
from stereo.capture.genicam.camera import CameraLostError
from stereo.capture.sync import Frame
from stereo.cli import app
from tests.stereo.capture.fake_basler import LIT, FakeBus, FakeCamera
from tests.stereo.capture.fake_harvester import fake_producer
from tests.stereo.capture.test_fake_basler import moments

VIKY = Path(genicam.__file__).with_name("viky.cti")  # Its cameras 0, 1 and 2 show a red, a green and a blue ball.


def faked(bus, settings=None, **options):
    return GentlSource(bus.serials, settings, producer=fake_producer(bus), **{"timeout_s": 1.0, **options})


def test_cameras_follow_their_serials_and_are_left_as_found(caplog):
    on_interrupt = signal.getsignal(signal.SIGINT)
    asked = CameraSettings(region=(0, 0, 200, 120), nodes={"BouncingBallSize": 30})
    with GentlSource({"left": "2", "right": "0"}, asked, producer=VIKY, rate_hz=50) as source:
        kept = list(source.take(15))
        source.reconnect(["right"])
        kept.append(source.snapshot())
    assert "has no trigger" in caplog.text and signal.getsignal(signal.SIGINT) is on_interrupt
    for frames in kept:
        assert (frames["left"].shape, frames.clock, frames.origin) == ((120, 200, 3), "host", source.origin)
        assert [image.sum((0, 1)).argmax() for image in frames.values()] == [2, 0]
    with GentlSource({"left": "2"}, CameraSettings(pixel_format="mono8"), producer=VIKY) as source:
        first, *_, last = source.take(12)
    assert first["left"].shape == (400, 400) and not np.array_equal(first["left"], last["left"])


def test_the_commands_list_and_record(tmp_path):
    assert [device.id for device in list_devices(VIKY)] == ["0", "1", "2"]
    cameras = ["--gentl", "left=0", "--gentl", "right=1", "--producer", str(VIKY)]
    result = CliRunner().invoke(app, ["capture", *cameras, "--frames", "3", "-o", str(tmp_path), "--json"])
    assert json.loads(result.stdout)["frames"] == 3
    assert [frames.info["right"].serial for frames in Recording(tmp_path)] == ["1"] * 3


@pytest.mark.parametrize(
    ("serial", "options", "message"),
    [
        ("9", {}, r"not connected\. These are: 0 \(.*Viky\)"),
        ("0", {"trigger": "software"}, "has no trigger"),
        ("0", {"trigger": "ptp"}, "has no PTP"),
        ("0", {"settings": CameraSettings(exposure_s=0.01)}, "has no setting ExposureTime"),
        ("0", {"settings": CameraSettings(nodes={"Width": 7})}, "can't set Width to 7. It takes 100 to"),
        ("0", {"settings": CameraSettings(pixel_format="Mono12")}, "It offers RGBa8, Mono8"),
    ],
)
def test_mistakes_name_their_cause(serial, options, message):
    with pytest.raises(CaptureError, match=message):
        GentlSource({"left": serial}, producer=VIKY, **options)


def test_a_busy_camera_and_a_wrong_producer_are_named(tmp_path):
    with GentlSource({"left": "0"}, producer=VIKY), pytest.raises(CaptureError, match="is busy"):
        GentlSource({"left": "0"}, producer=VIKY)
    with pytest.raises(InputError, match="no GenTL producer"):
        list_devices(tmp_path / "driver.cti")
    (tmp_path / "driver.cti").write_text("not a library")
    with pytest.raises(CaptureError, match="can't be loaded"):
        list_devices(tmp_path / "driver.cti")


@pytest.mark.parametrize(
    ("name", "first_two"),
    [("Mono12p", [0x412, 0x563]), ("Mono12Packed", [0x124, 0x563]), ("Mono10p", [0x012, 0x18D])],
)
def test_harvesters_unpacks_as_pylon_does(name, first_two):
    assert Dictionary.get_proxy(name).expand(np.array([0x12, 0x34, 0x56] * 10, np.uint8))[:2].tolist() == first_two


@pytest.mark.parametrize("trigger", [None, "leader:Line2:Line1", "ptp"])
def test_no_fault_shifts_a_pair_and_every_loss_is_counted(trigger):
    left = FakeCamera("1", "ace", first_id=65_533, faults={4: "damage"})
    right = FakeCamera("2", offset_s=5, faults={6: "lose", 8: "ignore", 11: "unplug"})
    before = left.state()
    with faked(FakeBus(left, right), trigger=trigger, timeout_s=0.3, max_skew_s=math.inf) as source:
        shown = moments(source, 12)
    assert shown[:8] == [0, 1, 2, 3, 5, 7, 9, 10]
    assert (source.losses.dropped, source.losses.failed, source.losses.reconnects) == (shown[-1] - 11, {"left": 1}, 1)
    assert left.state() == before


def test_pulses_from_elsewhere_pair_by_time():
    bus = FakeBus(FakeCamera("1", faults={2: "ignore"}), FakeCamera("2", "usb", offset_s=5, faults={4: "damage"}))
    with faked(bus, trigger="line") as source:
        bus.pulse(30)
        assert moments(source, 28) == [moment for moment in range(30) if moment not in (2, 4)]


@pytest.mark.parametrize("maker", ["allied", "flir"])
@pytest.mark.parametrize("trigger", ["software", "line", "ptp"])
def test_other_makers_cameras_pair_and_are_left_as_found(maker, trigger, caplog):
    bus = FakeBus(FakeCamera("1", maker), FakeCamera("2", maker, offset_s=5))
    before = bus.cameras[0].state()
    with faked(bus, trigger=trigger, **({} if trigger == "line" else {"max_skew_s": math.inf})) as source:
        bus.pulse(3 * (trigger == "line"))
        assert moments(source, 3) == [0, 1, 2]
    assert bus.cameras[0].state() == before
    assert not caplog.text


def test_allied_vision_has_no_green_ratio_and_takes_a_byte_rate():
    bus = FakeBus(FakeCamera("1", "allied"), FakeCamera("2", "allied"))
    with faked(bus, CameraSettings(white_balance=(3, 2, 4))) as source:
        assert source.settings["left"]["white_balance"] == [1.5, 1, 2]
        assert 0.85 < sum(camera.value("StreamBytesPerSecond") for camera in bus.cameras) / 125e6 < 0.9


def test_flir_has_its_own_names_for_outputs_rates_and_offsets():
    camera = FakeCamera("1", "flir")
    camera.nodes["SequencerMode"].value = "On"
    with faked(FakeBus(camera), projector="Line2") as source:
        assert (source.snapshot().pattern["left"][0, 0] >= LIT, camera.value("SequencerMode")) == (True, "Off")
    with faked(FakeBus(camera), trigger="free", rate_hz=20):
        assert camera.value("AcquisitionFrameRate") == 20
    camera.nodes["GevIEEE1588OffsetFromMasterLatched"].value = 5_000_000
    with pytest.raises(CaptureError, match="5000 µs from its master"):
        faked(FakeBus(camera), trigger="ptp", ptp_timeout_s=0)


def test_frames_that_waited_for_a_busy_host_keep_the_cameras_pace(monkeypatch):
    looks = iter([(1, 0.999, 1.0), (2, 1.001, 1.04), (3, 1.001, 1.041), (4, 1.099, 1.1)])  # number, empty at, taken at
    inbox, clock = Inbox(), SimpleNamespace()
    monkeypatch.setattr(pump, "time", clock)

    def grab(_):
        if (look := next(looks, None)) is None:
            raise CameraLostError("left", "")
        number, camera.empty_at, now = look
        clock.perf_counter = lambda: now
        return SimpleNamespace(number=number, fault=None)

    camera = Mock(top_rate_hz=100, grab=grab, develop=lambda shot: Frame(None, None, None))
    emptying = pump.Pump(camera, inbox)
    assert [inbox.items.get(timeout=60).time_s for _ in range(4)] == pytest.approx([1, 1.01, 1.02, 1.099])
    emptying.close()
