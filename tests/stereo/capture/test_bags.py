"""ROS 1 and 2 bags, as rosbags writes them."""

import pickle
from contextlib import contextmanager
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from typer.testing import CliRunner

from stereo import InputError, Pose, Recording, Rig
from stereo.cli import app

START_NS, PERIOD_NS = 1_767_609_070 * 10**9, 50_000_000
LEFT, RIGHT = "/stereo/left/image_raw", "/stereo/right/image_raw"
KINDS = ["run.bag", "run.mcap", "run.db3", "run"]
COLOUR = np.full((8, 12, 3), (200, 100, 10), np.uint8)


@cache
def store_of(is_ros1):
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store


class Writer:
    def __init__(self, writer, is_ros1):
        self._writer, self._is_ros1, self._store, self._connections = writer, is_ros1, store_of(is_ros1), {}

    def make(self, kind, *fields, **named):
        return self._store.types[kind.replace("/", "/msg/")](*fields, **named)

    def header(self, time_ns, frame):
        stamp = self.make("builtin_interfaces/Time", *divmod(int(time_ns), 10**9))
        return self.make("std_msgs/Header", *[0] * self._is_ros1, stamp, frame)

    def write(self, topic, message, time_ns):
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(topic, kind, typestore=self._store)
        serialise = self._store.serialize_ros1 if self._is_ros1 else self._store.serialize_cdr
        self._writer.write(self._connections[topic], int(time_ns), serialise(message, kind))

    def image(self, topic, pixels, time_ns, encoding="mono8", *, late_ns=0, frame="left_optical", padding=0):
        header = self.header(time_ns, frame)
        if isinstance(pixels, bytes):
            message = self.make("sensor_msgs/CompressedImage", header, encoding, np.frombuffer(pixels, np.uint8))
        else:
            rows = np.pad(np.frombuffer(pixels.tobytes(), np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
            layout = *pixels.shape[:2], encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1]
            message = self.make("sensor_msgs/Image", header, *layout, rows.ravel())
        self.write(topic, message, time_ns + late_ns)

    def pairs(self, moments):
        for moment in moments:
            for topic in (LEFT, RIGHT):
                self.image(topic, numbered(moment), START_NS + moment * PERIOD_NS)

    def transform(self, parent, child, pose, time_ns, topic="/tf"):
        angle = np.linalg.norm(pose.rotation_vector)
        turn = self.make(
            "geometry_msgs/Quaternion", *pose.rotation_vector * np.sinc(angle / 2 / np.pi) / 2, np.cos(angle / 2)
        )
        motion = self.make("geometry_msgs/Transform", self.make("geometry_msgs/Vector3", *pose.translation), turn)
        stamped = self.make("geometry_msgs/TransformStamped", self.header(time_ns, parent), child, motion)
        self.write(topic, self.make("tf2_msgs/TFMessage", [stamped]), time_ns)

    def info(self, topic, frame, d, k, r, p, binning=0):
        region = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = 480, 640, "plumb_bob", *map(np.ravel, (d, k, r, p)), binning, binning, region
        self.write(topic, self.make("sensor_msgs/CameraInfo", self.header(START_NS, frame), *fields), START_NS)


@contextmanager
def bag_at(path):
    """A name without a suffix is a ROS 2 bag's folder."""
    if path.suffix == ".bag":
        with rosbag1.Writer(path) as writer:
            yield Writer(writer, True)
        return
    folder = path.with_name(f"_{path.stem}") if path.suffix else path
    plugin = rosbag2.StoragePlugin.SQLITE3 if path.suffix == ".db3" else rosbag2.StoragePlugin.MCAP
    with rosbag2.Writer(folder, version=9, storage_plugin=plugin) as writer:
        yield Writer(writer, False)
    if path.suffix:
        next(folder.glob(f"*{path.suffix}")).rename(path)


def numbered(moment):
    return np.full((4, 6), moment, np.uint8)


def contents(source):
    return [[int(image[0, 0]) for image in frames.values()] for frames in source]


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_bag_is_a_source(tmp_path, name):
    with bag_at(tmp_path / name) as bag:
        bag.pairs(range(3))
        for other in ("/stereo/left/image_rect", "/stereo/depth/image_raw"):
            bag.image(other, numbered(99), START_NS)
    source = Recording(tmp_path / name)
    sets = pickle.loads(pickle.dumps(list(source)))
    assert (source.names, source.count, source.unread, source.posed) == (("left", "right"), 3, (), False)
    assert contents(sets) == [[0, 0], [1, 1], [2, 2]]
    assert (sets[1].key, sets[1].captured.isoformat()) == ("000001", "2026-01-05T10:31:10.050000+00:00")
    assert (sets[1].origin.name, sets[1].bit_depth, sets[1].skew_s) == (name, 8, 0)


@given(st.sets(st.integers(1, 39), max_size=12), st.sets(st.integers(1, 39), max_size=12), st.integers(0, 9))
def test_whatever_is_lost_or_late_only_equal_moments_pair(tmp_path_factory, lost_left, lost_right, late):
    path, jitter = tmp_path_factory.mktemp("bag") / "run.bag", np.random.default_rng(0).integers(0, 3e6, 40)
    with bag_at(path) as bag:
        for moment in set(range(40)) - lost_left:
            bag.image(LEFT, numbered(moment), START_NS + moment * PERIOD_NS, late_ns=late * PERIOD_NS)
        for moment in set(range(40)) - lost_right:
            bag.image(RIGHT, numbered(moment), START_NS + moment * PERIOD_NS + jitter[moment])
    source = Recording(path)
    assert contents(source) == [[moment] * 2 for moment in range(40) if moment not in lost_left | lost_right]
    counted = sum(int(one.reason.split()[0]) for one in source.unread)
    assert counted == len(lost_left ^ lost_right)


def mosaic():
    return np.tile(np.array([[200, 100], [100, 10]], np.uint8), (4, 6))


@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("rgb8", COLOUR),
        ("bgr8", COLOUR[..., ::-1]),
        ("bgra8", cv2.cvtColor(COLOUR, cv2.COLOR_RGB2BGRA)),
        ("bgr16", COLOUR[..., ::-1].astype(">u2")),
        ("bayer_rggb8", mosaic()),
        ("bayer_gbrg16", mosaic()[::-1].astype("<u2")),
        ("yuv422", cv2.cvtColor(COLOUR, cv2.COLOR_RGB2YUV_UYVY)),
        ("rgb8; jpeg compressed bgr8", cv2.imencode(".jpg", COLOUR[..., ::-1])[1].tobytes()),
        ("bayer_rggb8; png compressed ", cv2.imencode(".png", mosaic())[1].tobytes()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_colour_comes_out_as_rgb(tmp_path, encoding, pixels):
    with bag_at(tmp_path / "run.mcap") as bag:
        bag.image("/camera/image_raw", pixels, START_NS, encoding, padding=3)
    [frames] = Recording(tmp_path / "run.mcap", one_camera=True)
    assert frames["camera"][4, 4].tolist() == pytest.approx([200, 100, 10], abs=2)


def test_a_dark_start_does_not_set_the_bit_depth_and_a_bad_image_spoils_only_its_set(tmp_path):
    levels = np.arange(24, dtype=np.uint16).reshape(4, 6)
    with bag_at(tmp_path / "run.bag") as bag:
        for moment, (gain, encoding) in enumerate([(1, "mono16"), (1, "32FC1"), (601, "16UC1")]):
            bag.image(LEFT, levels * gain + 1, START_NS + moment * PERIOD_NS, encoding)
    dark, bad, bright = Recording(tmp_path / "run.bag")
    assert dark.bit_depth == bright.bit_depth == 14
    with pytest.raises(InputError, match=r"Image 1 of /stereo/left/image_raw in .* is 32fc1"):
        bad["camera"]


def test_cameras_that_run_free_pair_only_when_that_is_allowed(tmp_path):
    with bag_at(path := tmp_path / "run.mcap") as bag:
        bag.pairs(range(4))
        for moment in range(4):
            bag.image("/colour/image_raw", numbered(moment), START_NS + moment * PERIOD_NS + 20_000_000)
    with pytest.raises(InputError, match=r"within 5 ms.*--camera NAME=TOPIC.*--max-skew"):
        list(Recording(path))
    assert contents(Recording(path, max_skew_s=1)) == [[moment] * 3 for moment in range(4)]
    assert Recording(path, cameras={"a": "*right*", "b": LEFT}).names == ("a", "b")
    with pytest.raises(InputError, match=r"fits 2 in .*Give one of /colour/image_raw, "):
        Recording(path, cameras={"a": "/stereo/*"})


def test_a_split_recording_is_joined_and_separate_ones_are_not(tmp_path):
    for name, moments in (("run_10.bag", [2, 3]), ("run_9.bag", [0, 1])):
        with bag_at(tmp_path / name) as bag:
            bag.pairs(moments)
    assert contents(Recording(tmp_path)) == [[moment] * 2 for moment in range(4)]
    with bag_at(tmp_path / "other.bag") as bag:
        bag.pairs([200])
    with pytest.raises(InputError, match="separate recordings"):
        Recording(tmp_path)


@pytest.mark.parametrize("name", KINDS[:3])
def test_a_cut_bag_is_refused_with_its_repair(tmp_path, name):
    with bag_at(path := tmp_path / name) as bag:
        bag.pairs(range(200))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"is damaged.*reindex"):
        list(Recording(path))


def driven(time_s):
    return Pose.from_rotation_vector([0, 0, 2 * time_s], [time_s, -3 * time_s, 1])


@pytest.mark.parametrize("name", KINDS[:2])
@pytest.mark.parametrize("moving", [True, False])
def test_poses_follow_tf_between_its_samples(tmp_path, name, moving):
    mount = Pose.from_rotation_vector([-1.2, 1.2, -1.2], [0.3, 0, 0.5])
    with bag_at(tmp_path / name) as bag:
        bag.transform("base_link", "/left_optical", mount, START_NS, "/tf_static")
        for time_s in (0.02, 0.09, 0.16):
            bag.transform("odom", "base_link", driven(time_s * moving), START_NS + round(time_s * 1e9))
        bag.pairs(range(5))
    source = Recording(tmp_path / name)
    poses = [frames.asset_from_rig for frames in source]
    assert (source.posed, [pose is not None for pose in poses]) == (moving, [False, *[moving] * 3, False])
    for moment in (1, 2, 3) if moving else ():
        assert np.allclose(poses[moment].matrix, (driven(moment * 0.05) @ mount).matrix)


@pytest.mark.parametrize("name", KINDS[:2])
@pytest.mark.parametrize("geometry", ["projections", "tf", "rectified", "none", "binned"])
def test_the_rig_projects_as_opencv_does(tmp_path, name, geometry):
    matrix, lens = np.array([[500, 0, 310], [0, 505, 250], [0, 0, 1.0]]), np.array([-0.2, 0.05, 0.001, 0, 0])
    right_from_left = Pose.from_rotation_vector([0.01, -0.04, 0.02], [-0.12, 0.002, 0.001])
    rotation, shift = right_from_left.rotation, right_from_left.translation.reshape(3, 1)
    r1, r2, p1, p2, *_ = cv2.stereoRectify(matrix, lens, matrix, lens, (640, 480), rotation, shift)
    alone = np.eye(3), np.column_stack([matrix, np.zeros(3)])
    with bag_at(tmp_path / name) as bag:
        for side, joint in (("left", (r1, p1)), ("right", (r2, p2))):
            bag.image(f"/{side}/image_{'rect' if geometry == 'rectified' else 'raw'}", numbered(0), START_NS)
            own = alone if geometry in ("tf", "none") else joint
            bag.info(f"/{side}/camera_info", f"{side}_optical", lens, matrix, *own, 2 * (geometry == "binned"))
        if geometry == "tf":
            bag.transform("base_link", "left_optical", driven(0.3), START_NS)
            bag.transform("base_link", "right_optical", driven(0.3) @ right_from_left.inverse(), START_NS)
    source, point = Recording(tmp_path / name), np.array([0.2, -0.1, 1.5])
    if geometry in ("none", "binned"):
        with pytest.raises(InputError, match=r"Neither camera_info nor tf|has a binning"):
            source.read_rig()
        return
    assert CliRunner().invoke(app, ["convert", str(tmp_path / name), "-o", str(tmp_path / "rig.json")]).exit_code == 0
    right = Rig.load(tmp_path / "rig.json")["right"]
    expected = cv2.projectPoints(point[None], right_from_left.rotation_vector, shift, matrix, lens)[0].ravel()
    if geometry == "rectified":
        expected = (p2 @ [*point, 1])[:2] / point[2]
    assert right.project(right.camera_from_rig.apply(point)) == pytest.approx(expected, abs=1e-6)
