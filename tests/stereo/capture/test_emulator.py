"""Basler cameras, on pylon's own emulator."""

import math
import time
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from pypylon import pylon

from stereo import CaptureError, InputError
from stereo.capture import BaslerSource, CameraSettings, check_source
from stereo.capture.genicam.pixels import PixelFormat

SERIALS = {"left": "0815-0000", "right": "0815-0001"}
ONE = {"left": "0815-0000"}


def emulated(settings=None, serials=SERIALS, **options):
    # A busy test machine can stall between two software triggers.
    return BaslerSource(serials, settings, max_skew_s=math.inf, **options)


def numbers(sets, count):
    return [tuple(int(image[0, 0]) for image in frames.values()) for frames in islice(sets, count)]


def test_a_failed_buffer_loses_one_set_and_shifts_no_pair(numbered):
    with emulated(numbered, rate_hz=1000) as source:
        sets = iter(source)
        assert numbers(sets, 3) == [(0, 0), (1, 1), (2, 2)]
        source.cameras["right"].nodes.set("ForceFailedBufferCount", 1)
        source.cameras["right"].nodes.run("ForceFailedBuffer")
        assert numbers(sets, 3) == [(4, 4), (5, 5), (6, 6)]
        assert next(sets).key == "000007"
        assert (source.losses.dropped, source.losses.failed) == (1, {"right": 1})


def test_a_frame_lost_on_the_way_shifts_no_pair(numbered):
    with emulated(numbered, rate_hz=1000, timeout_s=3) as source:
        sets, right = iter(source), source.cameras["right"]
        assert numbers(sets, 2) == [(0, 0), (1, 1)]

        def lose_one(timeout_s):
            if timeout_s:
                del right.grab
                right.grab(timeout_s)

        right.grab = lose_one
        assert numbers(sets, 3) == [(0, 0), (1, 1), (2, 2)]  # The emulator rewinds when it is flushed.
        assert (source.losses.dropped, source.losses.missing) == (1, {"right": 1})


def test_kept_frames_outlive_their_buffers(numbered):
    with emulated(numbered) as source:
        for camera in source.cameras.values():
            camera._buffers = 2
            camera.arm()
        kept = list(source.take(20))
    assert [np.unique(frames["right"]).tolist() for frames in kept] == [[number] for number in range(20)]
    assert source.losses.dropped == 0


def test_a_removed_camera_returns_with_its_settings(numbered):
    with emulated(replace(numbered, gain_db=6)) as source:
        sets, before = iter(source), dict(source.settings)
        next(sets)
        source.cameras["right"].nodes.run("FirePnPCallback")
        while not source.cameras["right"].device.IsCameraDeviceRemoved():
            time.sleep(0.01)
        assert numbers(sets, 3) == [(0, 0), (1, 1), (2, 2)]
        assert source.settings == before
        assert (source.losses.reconnects, source.losses.dropped, source.losses.missing) == (1, 1, {"right": 1})


def test_free_running_cameras_state_their_skew_and_survive_faults(numbered):
    with BaslerSource(SERIALS, numbered, trigger="free", rate_hz=20, max_skew_s=0.04, timeout_s=30) as source:
        sets = iter(source)
        next(sets)
        source.cameras["left"].nodes.set("ForceFailedBufferCount", 1)
        source.cameras["left"].nodes.run("ForceFailedBuffer")
        source.cameras["right"].nodes.run("FirePnPCallback")
        for frames in islice(sets, 200):
            assert (frames.clock, 0 <= frames.skew_s <= 0.04) == ("host", True)
            if source.losses.reconnects and source.losses.failed:
                break
        assert source.cameras["right"].nodes.get("AcquisitionFrameRate") == pytest.approx(20)
    assert (source.losses.reconnects, source.losses.failed) == (1, {"left": 1})


def test_a_snapshot_after_a_pause_is_not_the_set_triggered_ahead(numbered):
    with emulated(numbered) as source:
        list(source.take(5))
        time.sleep(0.05)
        triggered = source.cameras["left"].device.NumReadyBuffers.GetValue()
        assert source.snapshot()["left"][0, 0] == 5 + triggered


def test_settings_are_read_back_and_describe_each_frame():
    asked = CameraSettings(
        exposure_s=0.002, gain_db=6, region=(16, 8, 320, 240), binning=2, pixel_format="mono12", strobe="Line2"
    )
    with emulated(asked) as source:
        frames, settings = source.snapshot(), source.settings["right"]
        assert source.cameras["left"].nodes.get("LineSource") == "ExposureActive"
    assert (settings["exposure_s"], settings["region"], settings["binning"]) == (0.002, [16, 8, 320, 240], [2, 2])
    assert settings["gain_db"] == pytest.approx(6, abs=0.01)
    assert (frames["right"].shape, frames["right"].dtype) == ((240, 320), np.uint16)
    info = frames.info["right"]
    assert (info.serial, info.bit_depth, info.readout.origin, info.readout.binning) == (
        "0815-0001",
        12,
        (32, 16),
        (2, 2),
    )
    assert frames.clock == "host"


@pytest.mark.parametrize(
    "pixel_format", ["BayerRG8", "BayerGR8", "BayerGB8", "BayerBG8", "RGB8", "BGR8", "BGRA8Packed"]
)
def test_colour_comes_out_as_rgb(playing, pixel_format):
    settings = playing([np.full((48, 64, 3), (200, 100, 10), np.uint8)], pixel_format=pixel_format)
    with emulated(settings, ONE) as source:
        assert source.snapshot()["left"][20, 20].tolist() == [200, 100, 10]


@pytest.mark.parametrize(
    ("name", "pixel_type", "first_two"),
    [
        ("Mono12p", pylon.PixelType_Mono12p, [0x412, 0x563]),
        ("Mono12Packed", pylon.PixelType_Mono12packed, [0x124, 0x563]),
        ("Mono10p", pylon.PixelType_Mono10p, [0x012, 0x18D]),
        ("Mono10Packed", pylon.PixelType_Mono10packed, [0x048, 0x15B]),
    ],
)
def test_each_packed_layout_unpacks_in_its_own_way(name, pixel_type, first_two):
    packed = pylon.PylonImage()
    packed.AttachMemoryView(memoryview(bytearray([0x12, 0x34, 0x56] * 8)), pixel_type, 4, 4, 0)
    assert PixelFormat.named(name, "").develop(packed.GetArray())[0, :2].tolist() == first_two


def test_packed_bayer_keeps_its_depth_and_colour():
    def two_pixels(first, second):
        return list((first | second << 12).to_bytes(3, "little"))

    rows = two_pixels(4000, 2000) * 4 + two_pixels(2000, 100) * 4
    packed = pylon.PylonImage()
    packed.AttachMemoryView(memoryview(bytearray(rows * 4)), pylon.PixelType_BayerRG12p, 8, 8, 0)
    assert PixelFormat.named("BayerRG12p", "").develop(packed.GetArray())[4, 4].tolist() == [4000, 2000, 100]


def test_a_mirrored_region_is_the_same_part_of_the_sensor(playing):
    sensor = np.arange(48 * 64, dtype=np.uint8).reshape(48, 64)
    with emulated(playing([sensor], region=(8, 4, 32, 24), nodes=[("ReverseX", True)]), ONE) as source:
        frames = source.snapshot()
    assert np.array_equal(frames["left"], sensor[4:28, 8:40][:, ::-1])
    assert (frames.info["left"].readout.origin, frames.info["left"].readout.mirrored) == ((8, 4), (True, False))


@pytest.fixture
def pfs(tmp_path):
    with emulated(CameraSettings(region=(0, 0, 200, 100), exposure_s=0.003), ONE) as source:
        device = source.cameras["left"].device
        device.StopGrabbing()
        pylon.FeaturePersistence.Save(str(tmp_path / "saved.pfs"), device.GetNodeMap())
    return (tmp_path / "saved.pfs").read_text()


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_pfs_file_loads_and_other_settings_override_it(pfs, tmp_path, encoding, line_end):
    path = tmp_path / "左 camera.pfs"
    path.write_text(pfs, encoding, newline=line_end)
    with emulated(CameraSettings(pfs=path, exposure_s=0.001)) as source:
        assert source.snapshot()["right"].shape == (100, 200)
        assert source.settings["right"]["exposure_s"] == 0.001


def test_a_user_set_and_a_compressing_pfs_file_give_plain_images(pfs, tmp_path):
    compressing = pfs.replace("ImageCompressionMode\tOff", "ImageCompressionMode\tBaslerCompressionBeyond")
    assert compressing != pfs
    (tmp_path / "small.pfs").write_text(compressing)
    loading = CameraSettings(region=(0, 0, 200, 100), nodes={"UserSetLoad": 1})
    with emulated({"left": CameraSettings(pfs=tmp_path / "small.pfs"), "right": loading}) as source:
        assert [image.shape for image in source.snapshot().values()] == [(100, 200)] * 2


def test_a_wrong_pfs_file_is_named(pfs, tmp_path):
    (tmp_path / "notes.pfs").write_text("exposure 5 ms")
    with pytest.raises(InputError, match=r"notes\.pfs is not a pylon feature file"):
        emulated(CameraSettings(pfs=tmp_path / "notes.pfs"))
    (tmp_path / "other.pfs").write_text(pfs + "BslLightSourcePreset\tOff\n")
    with pytest.raises(CaptureError, match=r"refuses .*other\.pfs.*BslLightSourcePreset.*same model"):
        emulated(CameraSettings(pfs=tmp_path / "other.pfs"))


def test_a_wrong_serial_lists_the_cameras_present():
    with pytest.raises(CaptureError, match=r"'right' \(12345\) is not connected.*0815-0000.*0815-0001"):
        emulated(serials={"left": "0815-0000", "right": "12345"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (CameraSettings(pixel_format="Mono12p"), "can't set PixelFormat to Mono12p. It offers Mono8, Mono10"),
        (CameraSettings(region=(0, 0, 9000, 100)), "can't set Width to 9000. It takes 1 to 4096"),
        (CameraSettings(gain_db=99), "can't set Gain to 99. It takes 0 to 48"),
        (CameraSettings(white_balance="once"), "has no white balance"),
        (CameraSettings(nodes=[("Sharpness", 1)]), "has no setting Sharpness"),
        (CameraSettings(nodes={"UserSetLoad": 0}), "has UserSetLoad as a command"),
        (CameraSettings(nodes={"Root": 1}), "has no setting Root"),
        (CameraSettings(nodes={"ImageCompressionMode": "BaslerCompressionBeyond"}), "scales, compresses"),
        (CameraSettings(nodes={"SensorWidth": 1}), "can't change SensorWidth"),
    ],
)
def test_an_unsupported_setting_names_the_camera_and_the_cause(settings, message):
    with pytest.raises(CaptureError, match=rf"Camera 'left' \(0815-0000\) {message}"):
        emulated(settings)


def test_a_trigger_that_never_comes_names_the_line():
    with emulated(trigger="line:Line1", timeout_s=0.2) as source, pytest.raises(CaptureError, match="on its Line1"):
        source.snapshot()


def test_cameras_without_ptp_refuse_it_instead_of_running_free():
    with pytest.raises(CaptureError, match="has no PTP"):
        emulated(trigger="ptp")


def test_the_owners_check_passes_moving_images_and_fails_a_frozen_one(numbered, playing):
    frozen = playing([np.zeros((48, 64), np.uint8)], "frozen")
    with emulated({"left": numbered, "right": frozen}) as source:
        checks = check_source(source, 10)
    assert [check.name for check in checks if not check.passed] == ["live images"]
    assert {"delivery", "skew", "fresh snapshot", "recording", "reconnection"} < {check.name for check in checks}
