"""Webcams, on a fake device listing and a fake driver."""

import time
from itertools import islice

import cv2
import numpy as np
import pytest

from stereo import CaptureError, InputError
from stereo.capture import UvcSource
from stereo.capture.uvc import UvcDevice, list_uvc

RATE_HZ = 25


class FakeWebcam:
    """Runs free, and like a real driver keeps the four oldest unread frames. A frame holds its exposure's time."""

    def __init__(self, mark, phase_s=0.0, stamps=True, states_hz=RATE_HZ):
        self.mark, self.phase_s, self.stamps, self.plugged = mark, phase_s, stamps, True
        self.asked = []
        self._queued, self._next, self._states_hz = [], None, states_hz

    def open(self):
        self._queued, self._next = [], int(time.perf_counter() * RATE_HZ) + 1
        return self

    def isOpened(self):
        return self.plugged

    def read(self):
        if not self.plugged:
            return False, None
        if not self._queued:
            time.sleep(max(0, self._next / RATE_HZ + self.phase_s - time.perf_counter()))
        newest = max(self._next - (1 if self._queued else 0), int((time.perf_counter() - self.phase_s) * RATE_HZ))
        self._queued = [*self._queued, *range(self._next, newest + 1)][:4]
        self._next = newest + 1
        self._time_s = self._queued.pop(0) / RATE_HZ + self.phase_s
        image = np.zeros((8, 16, 3), np.uint8)
        image[0, :8, 1] = np.array([self._time_s]).view(np.uint8)
        image[1, :8], image[1, 8:] = (self.mark, 0, 0), (0, 0, self.mark)
        return True, image

    def get(self, what):
        return {cv2.CAP_PROP_FPS: self._states_hz, cv2.CAP_PROP_POS_MSEC: 1000 * self._time_s * self.stamps}[what]

    def set(self, what, value):
        self.asked.append(what)
        return True

    def release(self):
        pass


def exposed_at(image):
    return image[0, :8, 1].copy().view(float)[0]


def opened(ids, webcams, **options):
    """`webcams` maps (port, serial) to a fake, in the order of today's indices."""

    def devices():
        listed = enumerate(webcams.items())
        return [UvcDevice(index, "Twin", *identity) for index, (identity, webcam) in listed if webcam.plugged]

    return UvcSource(ids, list_devices=devices, open_capture=lambda i, _: [*webcams.values()][i].open(), **options)


@pytest.mark.parametrize("ids", [{"left": "A", "right": "B"}, {"left": "1-1", "right": "1-2"}])
@pytest.mark.parametrize("order", [1, -1])
def test_roles_follow_serial_or_port_and_never_the_index(ids, order):
    webcams = dict([(("1-1", "A"), FakeWebcam(10)), (("1-2", "B"), FakeWebcam(20))][::order])
    with opened(ids, webcams) as source:
        frames = source.snapshot()
    assert [frames[name][1, 0].tolist() for name in ("left", "right")] == [[0, 0, 10], [0, 0, 20]]
    assert frames.info["right"].serial == "B"


def test_the_listing_skips_codecs_metadata_nodes_and_serials_that_twins_share(tmp_path):
    for number, (port, serial, index) in enumerate([("2", "SN1", 0), ("2", "SN1", 1), ("1", "SN1", 0), ("3", "X7", 0)]):
        node, interface = tmp_path / "class" / f"video{number}", tmp_path / "usb" / port / f"1-{port}:1.0"
        node.mkdir(parents=True)
        interface.mkdir(parents=True, exist_ok=True)
        (interface.parent / "serial").write_text(f"{serial}\n")
        (node / "device").symlink_to(interface)
        (node / "index").write_text(f"{index}\n")
        (node / "name").write_text("USB Camera\n")
    (codec := tmp_path / "class/video10").mkdir()
    (tmp_path / "platform/bcm2835-codec").mkdir(parents=True)
    (codec / "device").symlink_to(tmp_path / "platform/bcm2835-codec")
    (codec / "index").write_text("0\n")
    listed = [(device.index, device.summary.id) for device in list_uvc(tmp_path / "class")]
    assert listed == [(0, "1-2:1.0"), (2, "1-1:1.0"), (3, "X7")]


@pytest.mark.parametrize("stamps", [True, False])
def test_a_frame_after_a_pause_is_newer_than_the_request(stamps):
    with opened({"left": "A"}, {("1-1", "A"): FakeWebcam(1, stamps=stamps)}) as source:
        sets = iter(source)
        next(sets)
        for take, pause_s in ((sets.__next__, 0.5), (source.snapshot, 2.0 if stamps else 0.3)):
            time.sleep(pause_s)
            asked_at = time.perf_counter()
            assert exposed_at(take()["left"]) > asked_at
    assert source.losses.dropped > 0


def test_free_running_cameras_pair_with_the_nearest_frame_and_state_the_skew():
    webcams = {("1-1", "A"): FakeWebcam(1), ("1-2", "B"): FakeWebcam(2, phase_s=0.03)}
    with opened({"left": "A", "right": "B"}, webcams) as source:
        for frames in islice(source, 5):
            assert exposed_at(frames["left"]) - exposed_at(frames["right"]) == pytest.approx(0.01)
            assert (frames.skew_s, frames.clock) == (pytest.approx(0.01), "host")
    tight = opened({"left": "A", "right": "B"}, webcams, max_skew_s=0.002, timeout_s=0.5)
    with tight, pytest.raises(CaptureError, match=r"more than 2\.0 ms apart"):
        tight.snapshot()


def test_cameras_slower_than_they_state_still_pair():
    webcams = {("1-1", "A"): FakeWebcam(1, states_hz=100), ("1-2", "B"): FakeWebcam(2, 0.015, states_hz=100)}
    with opened({"left": "A", "right": "B"}, webcams) as source:
        assert source.snapshot().skew_s == pytest.approx(0.015)


def test_the_format_is_set_before_the_size_for_linux_and_last_for_directshow():
    webcam = FakeWebcam(1)
    opened({"left": "A"}, {("1-1", "A"): webcam}, size=(16, 8), rate_hz=RATE_HZ).close()
    assert webcam.asked[0] == webcam.asked[-1] == cv2.CAP_PROP_FOURCC


def test_one_device_can_hold_both_views():
    with opened({"module": "A"}, {("1-1", "A"): FakeWebcam(9)}, split="side-by-side") as source:
        frames = source.snapshot()
    assert (frames["left"].shape, frames.skew_s, list(source.settings)) == ((8, 8, 3), 0, ["left", "right"])
    assert (frames["left"][1, 0].tolist(), frames["right"][1, 0].tolist()) == ([0, 0, 9], [9, 0, 0])


def test_an_unplugged_webcam_is_named_and_found_again():
    webcam = FakeWebcam(1)
    with opened({"left": "A"}, {("1-1", "A"): webcam}, timeout_s=1) as source:
        webcam.plugged = False
        with pytest.raises(CaptureError, match=r"'left' \(A\) is not connected"):
            source.snapshot()
        webcam.plugged = True
        assert source.snapshot()["left"].shape == (8, 16, 3)
        assert source.losses.reconnects == 1


@pytest.mark.parametrize(
    ("ids", "options", "error", "message"),
    [
        ({"left": "0"}, {}, CaptureError, r"not connected\. These are: A \(Twin\)"),
        ({"left": "A", "right": "1-1"}, {}, InputError, "both camera 1-1"),
        ({"left": "A"}, {"size": (640, 480)}, CaptureError, "The nearest is 16x8"),
        ({"left": "A"}, {"rate_hz": 60}, CaptureError, "The nearest is 25 frames"),
    ],
)
def test_mistakes_name_their_cause(ids, options, error, message):
    with pytest.raises(error, match=message):
        opened(ids, {("1-1", "A"): FakeWebcam(1)}, **options)
