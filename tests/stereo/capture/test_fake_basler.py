"""Basler paths that the emulator lacks, on fake node maps."""

import math
import re
import time
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypylon import genicam

from stereo import CaptureError, InputError
from stereo.capture import BaslerSource, CameraSettings, Recording, linux_usb, record
from stereo.capture.genicam.bandwidth import Stream, plan_packet_delays
from tests.stereo.capture.fake_basler import LIT, FakeBus, FakeCamera
from tests.stereo.capture.fake_nodes import Boolean, Choice

FULL_FRAME = CameraSettings(region=(0, 0, 1920, 1200))


def opened(bus, settings=None, **options):
    skew = {} if options.get("trigger", "").startswith("line") else {"max_skew_s": math.inf}
    return BaslerSource(bus.serials, settings, bus=bus, **{"timeout_s": 1.0, **skew, **options})


def moments(sets, count):
    """The moment that each set shows. Every camera must show the same."""
    shown = [{int(image[0, 0]) for image in frames.values()} for frames in islice(sets, count)]
    assert all(len(each) == 1 for each in shown), f"wrong pair in {shown}"
    return [each.pop() for each in shown]


@pytest.mark.parametrize("generation", ["ace", "ace 2", "usb"])
def test_one_setting_works_on_every_generation(generation):
    bus = FakeBus(FakeCamera("1", generation, offset_s=5))
    asked = CameraSettings(exposure_s=0.005, white_balance=(1.5, 1, 2), pixel_format="Mono12p")
    with opened(bus, asked) as source:
        settings, info = source.settings["left"], source.snapshot().info["left"]
    assert settings["exposure_s"] == (0.005005 if generation == "ace" else 0.005)
    assert settings["white_balance"] == [1.5, 1, 2]
    assert settings["pixel_format"] == ("Mono12Packed" if generation == "ace" else "Mono12p")
    assert info.device_time_s == pytest.approx(time.perf_counter() + 5, abs=1)


def test_gain_without_a_unit_is_never_taken_for_decibels():
    bus = FakeBus(FakeCamera("1", "ace"))
    with pytest.raises(CaptureError, match=r"no gain in dB.*136 to 542"):
        opened(bus, CameraSettings(gain_db=6))
    with opened(bus, CameraSettings(gain_raw=300)) as source:
        assert source.settings["left"]["gain_raw"] == 300


def test_a_setting_that_does_not_stick_is_refused():
    camera = FakeCamera("1")
    camera.nodes["ExposureTime"].FromString = lambda text: None
    with pytest.raises(CaptureError, match=r"reads ExposureTime back as 1050\.0 after it was set to 5000"):
        opened(FakeBus(camera), CameraSettings(exposure_s=0.005))


@pytest.mark.parametrize("generation", ["ace", "ace 2"])
@pytest.mark.parametrize("trigger", ["software", "leader:Line2:Line1", "ptp"])
def test_a_camera_is_left_as_it_was_found(trigger, generation):
    camera = FakeCamera("1", generation)
    camera.nodes["ReverseX"].value, [*camera.nodes["TriggerMode"].values()][1].value = True, "On"
    before = camera.state()
    with opened(FakeBus(camera), CameraSettings(exposure_s=0.02, strobe="Line3"), trigger=trigger) as source:
        source.reconnect()
        assert source.snapshot().info["left"].readout.mirrored == (True, False)
    assert camera.state() == before


@pytest.mark.parametrize("pulled_up", [True, False])
def test_followers_fire_as_the_exposure_starts_however_they_are_wired(pulled_up):
    bus = FakeBus(FakeCamera("1"), FakeCamera("2", "ace"), pulled_up=pulled_up)
    bus.cameras[1].nodes["LineInverter"]["Line1"].value = True
    with opened(bus, CameraSettings(exposure_s=0.5), trigger="leader:Line2:Line1") as source:
        assert source.snapshot().skew_s < 0.1


@pytest.mark.parametrize(("level", "inverted"), [("", True), (":low", False)])
def test_a_strobe_and_a_projector_have_a_set_polarity(level, inverted):
    camera = FakeCamera("1")
    for inverter in camera.nodes["LineInverter"].values():
        inverter.value = not inverted
    with opened(FakeBus(camera), CameraSettings(strobe=f"Line3{level}"), projector=f"Line2{level}"):
        assert [camera.nodes["LineInverter"][line].value for line in ("Line2", "Line3")] == [inverted] * 2


@pytest.mark.parametrize(
    ("generation", "left_on"),
    [
        ("ace", {"ScalingHorizontalAbs": 0.5}),
        ("ace", {"StackedZoneImagingEnable": True}),
        ("ace 2", {"BslMultipleROIRowsEnable": True, "BslScalingFactor": 0.5}),
        ("usb", {"ROIZoneSelector": "Zone1", "ROIZoneMode": "On"}),
    ],
)
def test_scaled_and_pieced_images_are_refused_with_a_remedy_that_works(generation, left_on):
    bus = FakeBus(FakeCamera("1", generation))
    for name, value in left_on.items():
        bus.cameras[0].nodes.GetNode(name).value = value
    with pytest.raises(CaptureError, match="no calibration describes") as error:
        opened(bus)
    with opened(bus, CameraSettings(nodes=re.findall(r"--set (\w+)=(\w+)", str(error.value)))) as source:
        assert moments(source, 1) == [0]


def test_decimation_shows_in_the_readout_and_compression_is_switched_off():
    bus = FakeBus(FakeCamera("1", "ace"), FakeCamera("2"))
    bus.cameras[0].nodes["DecimationVertical"].value = 2
    bus.cameras[1].nodes["ImageCompressionMode"].value = "BaslerCompressionBeyond"
    with opened(bus) as source:
        assert source.snapshot().info["left"].readout.binning == (1, 2)
        assert bus.cameras[1].value("ImageCompressionMode") == "Off"


def test_an_output_whose_signal_has_no_number_follows_its_own_switch():
    camera = FakeCamera("1", "ace")
    camera.nodes["LineSelector"] = Choice("Out1")
    camera.nodes |= {"LineMode": Choice("Output"), "LineSource": {"Out1": Choice("ExposureActive", "UserOutput")}}
    camera.nodes["LineInverter"]["Out1"] = Boolean(False)
    with opened(FakeBus(camera), projector="Out1") as source:
        assert source.snapshot().pattern["left"][0, 0] >= LIT


def test_a_user_set_loads_before_the_settings_that_override_it():
    asked = CameraSettings(exposure_s=0.002, nodes={"UserSetSelector": "UserSet1", "UserSetLoad": 1})
    with opened(FakeBus(FakeCamera("1")), asked) as source:
        assert (source.settings["left"]["exposure_s"], source.settings["left"]["region"][2]) == (0.002, 64)


def test_a_packet_delay_stops_at_the_cameras_longest(caplog):
    bus = FakeBus(FakeCamera("1"), FakeCamera("2"))
    with opened(bus, CameraSettings(nodes={"GevSCPSPacketSize": 9000})):
        assert bus.cameras[0].value("GevSCPD") == 65_528
    assert "can't pause long enough" in caplog.text


def test_linuxs_usb_settings_are_named_when_they_are_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(linux_usb, "ROOT", tmp_path)
    device = {"serial": "7", "idVendor": "2676", "busnum": "2", "devnum": "3"}
    files = {f"sys/bus/usb/devices/2-1/{name}": text for name, text in device.items()}
    for name, text in (files | {"sys/module/usbcore/parameters/usbfs_memory_mb": "16"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    with pytest.raises(CaptureError, match=r'may not open it.*udev.*"2676"'):
        BaslerSource({"left": "7"}, bus=FakeBus())

    def no_memory(strategy):
        raise genicam.RuntimeException("Insufficient system resources exist to complete the API.")

    bus = FakeBus(FakeCamera("1", "usb"))
    bus.cameras[0].StartGrabbing = no_memory
    with pytest.raises(CaptureError, match=r"Insufficient.*only 16 MB.*usbfs_memory_mb"):
        opened(bus, FULL_FRAME)
    with pytest.raises(CaptureError, match=r"complete the API\.$"):
        opened(bus)


def test_a_busy_camera_says_so():
    bus = FakeBus(FakeCamera("1"), FakeCamera("2"))
    bus.cameras[1].busy = True
    assert [device.busy for device in bus.devices()] == [False, True]
    with pytest.raises(CaptureError, match=r"'right' \(2\) is busy.*pylon Viewer"):
        opened(bus)


@pytest.mark.parametrize("has_clock", [True, False])
@pytest.mark.parametrize("trigger", ["software", "leader:Line2:Line1"])
def test_no_fault_shifts_a_pair_and_every_loss_is_counted(trigger, has_clock):
    left = FakeCamera("1", "ace", first_id=65_533, has_clock=has_clock, faults={4: "damage", 14: "double"})
    right = FakeCamera("2", "usb", offset_s=5, has_clock=has_clock, faults={6: "lose", 8: "ignore", 11: "unplug"})
    with opened(FakeBus(left, right), trigger=trigger, timeout_s=0.3) as source:
        assert moments(source, 13) == [moment for moment in range(17) if moment not in (4, 6, 8, 11)]
    losses = source.losses
    assert (losses.dropped, losses.failed, losses.missing, losses.reconnects) == (4, {"left": 1}, {"right": 3}, 1)


def test_a_frame_that_comes_after_it_was_given_up_answers_no_later_trigger():
    bus = FakeBus(FakeCamera("1"), FakeCamera("2", faults={2: "late"}))
    with opened(bus, timeout_s=0.3) as source:
        shown = moments(source, 5)
    assert shown[:2] == [0, 1]
    assert source.losses.dropped == shown[-1] - 4 > 0


def test_the_leader_fires_only_once_every_follower_is_armed():
    bus = FakeBus(FakeCamera("1"), FakeCamera("2", offset_s=5, arming_s=0.5), FakeCamera("3", "ace"))
    with opened(bus, trigger="leader:Line2:Line1", timeout_s=3) as source:
        frames = source.snapshot()
    assert (moments([frames], 1), source.losses.dropped) == ([0], 0)
    assert (frames.clock, frames.skew_s) == ("device", pytest.approx(20e-6, abs=1e-3))


def test_a_missing_wire_is_named():
    bus = FakeBus(FakeCamera("1"), FakeCamera("2"), wired=False)
    with opened(bus, trigger="leader:Line2:Line1", timeout_s=0.15) as source, pytest.raises(CaptureError) as error:
        source.snapshot()
    assert "'right' (2) sends no frame. No trigger came on its Line1" in str(error.value)


def test_sets_exposed_too_far_apart_are_never_delivered():
    bus = FakeBus(FakeCamera("1"), FakeCamera("2"))
    on_time = bus.cameras[1].ExecuteSoftwareTrigger
    bus.cameras[1].ExecuteSoftwareTrigger = lambda: (time.sleep(0.06), on_time())
    with opened(bus, timeout_s=0.15, max_skew_s=None) as source, pytest.raises(CaptureError, match="50 ms is allowed"):
        source.snapshot()


def test_frames_that_always_fail_end_in_an_error():
    bus = FakeBus(FakeCamera("1", faults=dict.fromkeys(range(10**5), "damage")))
    with opened(bus, timeout_s=0.05) as source, pytest.raises(CaptureError, match=r"incompletely grabbed.*jumbo"):
        source.snapshot()


FAULTS = st.dictionaries(st.integers(1, 28), st.sampled_from(["lose", "damage", "ignore"]), max_size=8)


@given(FAULTS, FAULTS)
def test_pulses_from_elsewhere_pair_by_time_whatever_is_lost(left_faults, right_faults):
    whole = [moment for moment in range(30) if moment not in left_faults | right_faults]
    left = FakeCamera("1", "ace", first_id=65_520, faults=dict(left_faults))
    bus = FakeBus(left, FakeCamera("2", offset_s=5, faults=dict(right_faults)))
    with opened(bus, trigger="line") as source:
        bus.pulse(30)
        assert moments(source, len(whole)) == whole
    # A pulse that one camera ignored and the other did not deliver leaves no sure trace.
    both = [(left_faults[moment], right_faults[moment]) for moment in left_faults.keys() & right_faults.keys()]
    assert 0 <= 30 - len(whole) - source.losses.dropped <= sum("ignore" in pair for pair in both)


def test_pulses_are_counted_while_a_camera_is_away_and_while_the_reader_stalls():
    bus = FakeBus(FakeCamera("1"), FakeCamera("2", faults={3: "unplug"}))
    with opened(bus, trigger="line") as source:
        sets = iter(source)
        bus.pulse(3)
        assert moments(sets, 3) == [0, 1, 2]
        bus.pulse(5)
        source.reconnect(["right"])
        bus.pulse(300)
        assert moments(sets, 251) == list(range(8, 259))
        bus.pulse(1)
        assert next(sets).key == "000308"
    assert source.losses.dropped == 309 - 255


def test_pulses_from_elsewhere_are_refused_without_clocks():
    bus = FakeBus(FakeCamera("1", has_clock=False), FakeCamera("2", has_clock=False))
    with opened(bus, trigger="line") as source, pytest.raises(CaptureError, match="no readable clock"):
        bus.pulse(1)
        next(iter(source))


def test_action_commands_fire_once_the_clocks_agree():
    settling = FakeCamera("2", "ace", offset_s=5, ptp_states=["Listening", "Uncalibrated", "Slave"], faults={2: "lose"})
    bus = FakeBus(FakeCamera("1", ptp_states=["Master"]), settling)
    with opened(bus, trigger="ptp", max_skew_s=None, timeout_s=0.3) as source:
        assert settling.ptp_states == ["Slave"]
        sets = list(source.take(3))
    assert moments(sets, 3) == [0, 1, 3]
    assert {(frames.clock, frames.skew_s) for frames in sets} == {("ptp", 0)}


@pytest.mark.parametrize(
    ("second", "message"),
    [("Master", "'left' and 'right' are each Master"), ("Listening", r"'right' \(2\) is still Listening")],
)
def test_clocks_that_never_agree_end_in_a_specific_error(second, message):
    bus = FakeBus(FakeCamera("1", ptp_states=["Master"]), FakeCamera("2", "ace", ptp_states=[second]))
    with pytest.raises(CaptureError, match=rf"did not agree within 0\.1 s\. .*{message}"):
        opened(bus, trigger="ptp", ptp_timeout_s=0.1)
    assert not any(camera.grabbing for camera in bus.cameras)


def test_a_rate_that_the_link_cannot_carry_is_refused():
    with pytest.raises(CaptureError, match=r"need 1\.84 Gb/s.*at most 23\.2 frames"):
        opened(FakeBus(FakeCamera("1"), FakeCamera("2")), FULL_FRAME, rate_hz=50)


@pytest.mark.parametrize(("port", "link_gbps"), [("eth1", None), ("eth0", 10)])
def test_the_same_cameras_fit_their_own_ports_or_a_faster_one(port, link_gbps):
    bus = FakeBus(FakeCamera("1"), FakeCamera("2", port=port))
    with opened(bus, FULL_FRAME, rate_hz=45, link_gbps=link_gbps) as source:
        assert moments(source, 1) == [0]


def test_packet_delays_are_set_in_each_cameras_own_ticks():
    bus = FakeBus(FakeCamera("1", "ace"), FakeCamera("2"))
    with opened(bus, FULL_FRAME, rate_hz=20):
        delays_ns = [camera.value("GevSCPD") * 1e9 / camera.tick_hz() for camera in bus.cameras]
        starts_ns = [camera.value("GevSCFTD") * 1e9 / camera.tick_hz() for camera in bus.cameras]
    packet_ns = 1538 * 8
    assert delays_ns == pytest.approx([packet_ns * (2 / 0.9 - 1)] * 2, abs=8)
    assert starts_ns == pytest.approx([0, packet_ns], abs=8)


@given(st.lists(st.builds(Stream, st.integers(10**4, 10**8), st.integers(576, 9000), st.just(1e9)), min_size=1))
def test_paced_cameras_together_fill_nine_tenths_of_the_link(streams):
    delays_s = plan_packet_delays(streams, 1e9, None)
    sent_bps = [each.packet_bits / (each.packet_bits / 1e9 + s) for each, s in zip(streams, delays_s, strict=True)]
    assert sum(sent_bps) == pytest.approx(0.9e9)


def test_a_power_cycled_camera_gets_back_even_the_settings_made_elsewhere():
    right = FakeCamera("2", faults={1: "unplug"}, away_s=0.3)
    right.nodes["Gain"].value = 12.0
    with opened(FakeBus(FakeCamera("1"), right), CameraSettings(exposure_s=0.004)) as source:
        assert moments(source, 3) == [0, 2, 3]
        assert (right.value("Gain"), right.value("ExposureTime")) == (12, 4000)


@pytest.mark.parametrize(
    ("reconnect", "message"), [(True, "Gave up reconnecting.*not connected"), (False, "unplugged")]
)
def test_a_camera_that_hangs_and_never_returns_ends_in_time(reconnect, message, caplog):
    right = FakeCamera("2", faults={1: "unplug"}, away_s=60)
    right.hangs, started = True, time.perf_counter()
    source = opened(FakeBus(FakeCamera("1"), right), timeout_s=0.3, reconnect=reconnect)
    with pytest.raises(CaptureError, match=message), source:
        list(source)
    assert time.perf_counter() - started < 4
    assert "'right' did not close" in caplog.text


def test_a_projector_gives_depth_a_second_exposure(tmp_path):
    with opened(FakeBus(FakeCamera("1"), FakeCamera("2")), projector="Line2") as source:
        record(source.take(2), tmp_path)
    sets = list(Recording(tmp_path))
    assert moments(sets, 2) == [0, 2]
    assert moments([frames.for_depth for frames in sets], 2) == [LIT + 1, LIT + 3]


@pytest.mark.parametrize(
    ("serials", "options", "message"),
    [
        ({"left": "1", "right": "1"}, {}, "both camera 1"),
        ({"left": "1"}, {"trigger": "hardware"}, "not a trigger"),
        ({"left": "1"}, {"rate_hz": 0}, "must be positive"),
        ({"left": "1"}, {"settings": {"rihgt": FULL_FRAME}}, "settings for 'rihgt'"),
        ({"left": "1"}, {"trigger": "line", "projector": "Line2"}, "two triggers a set"),
    ],
)
def test_a_mistaken_rig_is_refused_before_any_camera_opens(serials, options, message):
    with pytest.raises(InputError, match=message):
        BaslerSource(serials, bus=FakeBus(), **options)
