"""Folders that other programs wrote."""

import pickle
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo import InputError, Recording, write_image

VIEWER_A = "Basler_acA1920-40gm__40011111__20260105_103110123_{:04d}.png"
VIEWER_B = "Basler a2A2590-60ucBAS__40022222__20260105_103110131_{:04d}.png"


def lay_out(folder, files):
    """Write each file with its value in every pixel."""
    for name, value in files.items():
        write_image(folder / name, np.full((4, 6), value, np.uint8))


def contents(recording):
    return [[int(image[0, 0]) for image in frames.values()] for frames in recording]


def pairs(left, right, views=(1, 2, 10)):
    return {name.format(view): view + add for view in views for name, add in ((left, 0), (right, 100))}


@pytest.mark.parametrize(
    ("left", "right", "names"),
    [
        ("left{:02d}.png", "right{:02d}.png", None),
        ("{}_L.png", "{}_R.png", None),
        ("Left-{:04d}.PNG", "RIGHT {}.bmp", None),
        ("imgL{}.png", "imgR{}.png", None),
        ("leftcam{}.png", "rightcam{}.png", None),
        ("2024_{}_tilt_right_l.png", "2024_{}_tilt_right_r.png", None),
        ("left_top_{}.png", "right_top_{}.png", None),
        ("stereo_l_{}.tif", "stereo_r_{}.tif", None),
        ("左{}.png", "右{}.png", None),
        ("left/{}.png", "right/{}.png", None),
        ("Left Images/left{}.png", "Right Images/right{}.png", None),
        ("left/IMG_{}.png", "right/DSC{:05d}.png", None),
        ("left/cam0_{}.png", "right/cam1_{}.png", None),
        ("export/photos/L/{}.png", "export/photos/R/{}.png", None),
        ("{}/left.png", "{}/right.png", None),
        ("scene{}/im0.png", "scene{}/im1.png", None),
        ("cam0_{}.png", "cam1_{}.png", ("cam0", "cam1")),
        ("{}-Camera 1.png", "{}-Camera 2.png", ("cam1", "cam2")),
        ("cam0/data/{}.png", "cam1/data/{}.png", ("cam0", "cam1")),
        ("image_2/{:06d}_10.png", "image_3/{:06d}_10.png", ("image_2", "image_3")),
        ("{}/image_2.png", "{}/image_3.png", ("image_2", "image_3")),
        ("22001/22001_{}.png", "22002/22002_{}.png", ("22001", "22002")),
        ("{}_a.png", "{}_b.png", ("a", "b")),
        ("left/40011111_{:04d}.png", "right/40022222_{:04d}.png", None),
        ("left/{}-SN918273.png", "right/{}-SN918280.png", None),
        (f"left/{VIEWER_A}", f"right/{VIEWER_B}", None),
        (VIEWER_A, VIEWER_B, ("40011111", "40022222")),
        ("40011111_{:04d}.png", "40022222_{:04d}.png", ("40011111", "40022222")),
        ("left/17676090{:02d}000000123.png", "right/17676090{:02d}000004567.png", None),
        ("left/17676090{:02d}.25.png", "right/17676090{:02d}.2503.png", None),
        ("left/88{:02d}00012.png", "right/88{:02d}00047.png", None),
        ("left_2026-01-05_10-31-{:02d}.120.png", "right_2026-01-05_10-31-{:02d}.122.png", None),
        ("cam0_17676090{:02d}000001.png", "cam1_17676090{:02d}000009.png", ("cam0", "cam1")),
        ("master_17676090{:02d}000001.png", "slave_17676090{:02d}000009.png", ("master", "slave")),
    ],
)
def test_common_layouts_open_as_they_lie(tmp_path, left, right, names):
    lay_out(tmp_path, pairs(left, right))
    for litter in (".DS_Store", "Thumbs.db", "._left01.png", "__MACOSX/left/._1.png", "notes.txt"):
        (tmp_path / litter).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / litter).write_text("litter")
    recording = Recording(tmp_path)
    assert (recording.names, len(recording)) == (names or ("left", "right"), 3)
    assert contents(recording) == [[1, 101], [2, 102], [10, 110]]


def test_a_missing_file_is_reported_and_shifts_nothing(tmp_path, caplog):
    lay_out(tmp_path, pairs("left{}.png", "right{}.png", (1, 2, 10, 11)))
    (tmp_path / "right2.png").unlink()
    recording = Recording(tmp_path)
    assert contents(recording) == [[1, 101], [10, 110], [11, 111]]
    assert [frames.key for frames in recording] == ["1", "10", "11"]
    assert (recording.orphans, recording.losses.dropped) == ({"2": ("right",)}, 1)
    assert "left2.png: It has no partner from 'right'" in caplog.text
    assert contents(recording.with_incomplete())[1] == [2]


@given(st.sets(st.integers(0, 99), min_size=1, max_size=6), st.sets(st.integers(0, 99), max_size=3), st.data())
def test_whatever_is_missing_only_equal_keys_pair(tmp_path_factory, shared, extra, data):
    left, right = data.draw(st.sampled_from([("l{}.png", "r{:03d}.png"), ("cam1/1_{}.png", "cam2/2_{}.png")]))
    folder = tmp_path_factory.mktemp("views")
    lay_out(folder, pairs(left, right, shared) | {left.format(view): view for view in extra})
    assert contents(Recording(folder)) == [[view, view + 100] for view in sorted(shared)]


@given(
    st.sampled_from(
        [
            (VIEWER_A, VIEWER_B),
            ("{}_0.png", "{}_1.png"),
            ("1-{:03d}.png", "2-{:03d}.png"),
            ("{}_a.png", "{}_b.png"),
            ("4103001234_{}.png", "4103005678_{}.png"),
            ("cam0_17676090{:02d}000.png", "cam1_17676090{:02d}400.png"),
            ("17676090{:02d}000010_0.png", "17676090{:02d}000017_1.png"),
            ("17676090{:02d}000010.png", "17676090{:02d}000017.png"),
        ]
    ),
    st.integers(2, 12),
    st.data(),
)
def test_two_cameras_never_become_one(tmp_path_factory, names, views, data):
    files = pairs(*names, range(views))
    files.pop(data.draw(st.sampled_from([None, *files])), None)
    lay_out(folder := tmp_path_factory.mktemp("views"), files)
    with suppress(InputError):
        found = contents(Recording(folder))
        assert found and all(len(values) == 2 and values[1] == values[0] + 100 for values in found)


@pytest.mark.parametrize(
    "name",
    [
        "Image__2026-01-05__10-3{}-{:02d}.png",
        "IMG_20260105_103{}{:02d}.png",
        "10-3{}-{:02d}.png",
        "176760907{}.{:02d}.png",
        "4001111{}{:02d}.png",
        "Basler_acA1920-40gm__40011111__20260105_103110123_{}{:02d}.png",
    ],
)
def test_one_cameras_times_may_lie_on_a_grid(tmp_path, name):
    lay_out(tmp_path, {name.format(view // 4, view % 4 * 15): view for view in range(12)})
    assert contents(Recording(tmp_path)) == [[view] for view in range(12)]


def test_times_pair_only_with_their_own_moment(tmp_path):
    times = 1767609070 * 10**9 + np.arange(60) * 33_333_333
    late = np.random.default_rng(0).integers(-900_000, 900_000, 60)
    lay_out(tmp_path, {f"left/{times[view]}.png": view for view in range(60) if view % 7})
    lay_out(tmp_path, {f"right/{times[view] + late[view]}.png": view for view in range(60) if view % 5})
    assert contents(Recording(tmp_path)) == [[view, view] for view in range(60) if view % 7 and view % 5]


def test_euroc_folders_give_times_and_name_lost_files(tmp_path):
    stamps = [1403715273262142976, 1403715273312143104, 1403715273362142976]
    for camera in ("cam0", "cam1"):
        lay_out(tmp_path, {f"mav0/{camera}/data/{stamp}.png": 0 for stamp in stamps[:2]})
        rows = "".join(f"{stamp},{stamp}.png\r\n" for stamp in stamps)
        (tmp_path / "mav0" / camera / "data.csv").write_text(f"#timestamp [ns],filename\r\n{rows}")
    (tmp_path / "mav0/imu0").mkdir()
    first, _ = recording = Recording(tmp_path)
    assert (recording.names, first.captured.isoformat()) == (("cam0", "cam1"), "2014-06-25T16:54:33.262142+00:00")
    assert [one.path.stem for one in recording.unread] == [str(stamps[2])] * 2


def test_kitti_folders_give_their_cameras_and_times(tmp_path):
    lay_out(tmp_path, pairs("image_02/data/{:010d}.png", "image_03/data/{:010d}.png", (0, 1)))
    lay_out(tmp_path, pairs("flow_occ/{:010d}.png", "obj_map/{:010d}.png", (0, 1)))
    (tmp_path / "image_02/timestamps.txt").write_text("2011-09-26 13:02:25.961661696\n2011-09-26 13:02:26.064785152\n")
    _, second = recording = Recording(tmp_path)
    assert (recording.names, f"{second.captured:%X.%f}") == (("image_02", "image_03"), "13:02:26.064785")


def test_three_cameras_and_results_beside_them(tmp_path, caplog):
    others = pairs("depth_cam_color_{}.png", "disparity_{}.png") | {"board.png": 0}
    lay_out(tmp_path, pairs("stereo_l_{}.png", "stereo_r_{}.png") | others)
    assert Recording(tmp_path).names == ("left", "right", "depth_cam_color")
    assert "4 file(s) were not read" in caplog.text


def test_lettered_cameras_keep_their_letters_and_order(tmp_path):
    lay_out(tmp_path, pairs("{}_a.png", "{}_b.png") | pairs("{}_a.png", "{}_c.png"))
    assert Recording(tmp_path).names == ("a", "b", "c")


def test_results_named_after_a_camera_are_not_views(tmp_path):
    lay_out(tmp_path, pairs("left{}.png", "right{}.png") | pairs("left{}_corners.png", "right{}_mask.png"))
    recording = Recording(tmp_path)
    assert (recording.names, len(recording), recording.orphans) == (("left", "right"), 3, {})


def test_flat_files_come_before_a_subfolder_of_other_views(tmp_path):
    lay_out(tmp_path, {"lawn_L.png": 1, "lawn_R.png": 2} | pairs("calib/{}_L.png", "calib/{}_R.png"))
    assert [frames.key for frames in Recording(tmp_path)] == ["lawn"]


@pytest.mark.parametrize("name", ["image{:05d}.png", "camera_{}.png", "left{}.png", "pic ({}).png", "im{}.png"])
def test_one_cameras_photos_are_not_taken_for_many_cameras(tmp_path, name):
    lay_out(tmp_path, {name.format(view): view for view in range(6)})
    assert contents(Recording(tmp_path)) == [[view] for view in range(6)]


@pytest.mark.parametrize(("split", "axis"), [("side-by-side", 1), ("top-bottom", 0)])
def test_one_image_can_hold_both_views(tmp_path, split, axis):
    halves = np.full((4, 6), 1, np.uint8), np.full((4, 6), 2, np.uint8)
    write_image(tmp_path / "pic (1).png", np.concatenate(halves, axis))
    [frames] = Recording(tmp_path, split=split)
    assert np.array_equal([frames["left"], frames["right"]], halves)


@pytest.mark.parametrize(
    "patterns", [{"b": "*_1.png", "a": "*_0.png"}, {"b": "**/shot_*_1.*", "a": "shot_*_0.png"}], ids=str
)
def test_patterns_settle_ambiguous_names(tmp_path, patterns):
    lay_out(tmp_path, pairs("shot_{}_0.png", "shot_{}_1.png", (0, 1, 10)))
    with pytest.raises(InputError, match=r"which number or word is the camera.*--camera"):
        Recording(tmp_path)
    recording = Recording(tmp_path, cameras=patterns)
    assert (recording.names, contents(recording)) == (("b", "a"), [[100, 0], [101, 1], [110, 10]])


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {}, "holds no images or videos"),
        ({"left/1001.png": 0, "left/1003.png": 0, "right/1002.png": 0}, {}, "share no view"),
        (pairs("left/20260105_{}.png", "right/20260106_{}.png"), {}, "share no view"),
        (pairs("left/17676090{:02d}000.png", "right/17676090{:02d}016.png"), {}, "within 5 ms"),
        ({"left/1001001.png": 0, "right/1001002.png": 0}, {}, "share no view"),
        ({"left1.png": 0, "left01.png": 0, "right1.png": 0}, {}, "both seem to be view"),
        (pairs("a/left{}.png", "a/right{}.png") | pairs("b/left{}.png", "b/right{}.png"), {}, "several sets"),
        (pairs("left/{}.png", "right/{}.png"), {"split": "side-by-side"}, "one device"),
        ({"1.png": 0}, {"split": "diagonal"}, "side-by-side or top-bottom"),
        ({"1.png": 0}, {"cameras": {"left": "*.jpg"}}, r"fits '\*\.jpg'"),
        ({"1.png": 0}, {"cameras": {"left": "*", "right": "1*"}}, "fits the patterns of both"),
    ],
)
def test_a_folder_that_cannot_be_paired_says_why(tmp_path, files, options, message):
    lay_out(tmp_path, files)
    with pytest.raises(InputError, match=message):
        Recording(tmp_path, **options)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        Recording(tmp_path / "nowhere")


def test_a_damaged_file_spoils_only_its_own_set(tmp_path):
    lay_out(tmp_path, pairs("left{}.png", "right{}.png"))
    (tmp_path / "right2.png").write_bytes(b"\x89PNG")
    first, damaged, last = pickle.loads(pickle.dumps(list(Recording(tmp_path))))
    with pytest.raises(InputError, match=r"right2\.png is damaged"):
        damaged["right"]
    assert contents([first, last]) == [[1, 101], [10, 110]]


def write_video(path, levels, rate_hz=10, width=32):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), rate_hz, (width, 16))
    for level in levels:
        writer.write(np.full((16, width, 3), (0, 0, level), np.uint8))
    writer.release()


def reds(recording):
    return [[int(image[0, 0, 0]) for image in frames.values()] for frames in recording]


def test_videos_pair_by_time_and_report_what_is_left_over(tmp_path, caplog):
    write_video(tmp_path / "rig_right.mkv", range(8), rate_hz=20)
    write_video(tmp_path / "rig_left.mkv", range(0, 8, 2))
    recording = Recording(tmp_path)
    assert reds(recording) == reds(recording) == [[0, 0], [2, 2], [4, 4], [6, 6]]
    assert (recording.names, recording.losses.dropped) == (("left", "right"), 4)
    assert "rig_right.mkv: 4 of its 8 frames have no partner" in caplog.text


def film_by_hand(folder, seed, starts, frames=150):
    """Compressed videos of a board that is moved, held, and moved again, each camera seeing it from its own side."""
    rng = np.random.default_rng(seed)
    moves = np.repeat(rng.normal(0, 1.5, (40, 2)) * (rng.random((40, 1)) < 0.6), rng.integers(4, 15, 40), axis=0)
    places = np.abs((30 + np.cumsum(moves, axis=0) + 60) % 120 - 60)
    board = np.kron(np.indices((4, 5)).sum(0) % 2 * 200, np.ones((12, 12))).astype(np.uint8)
    for side, (name, start) in enumerate(starts.items()):
        writer = cv2.VideoWriter(str(folder / f"{name}.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (160, 120), False)
        for x, y in places[start : start + frames]:
            image = cv2.warpAffine(board, np.array([[1, 0.2 * side, x + 25 * side], [0, 1, y]]), (160, 120))
            writer.write(cv2.add(image, rng.integers(20, 28, image.shape, np.uint8)))
        writer.release()


@pytest.mark.parametrize("seed", range(4))
def test_videos_that_did_not_start_together_are_refused_with_their_offset(tmp_path, seed):
    film_by_hand(tmp_path, seed, {"left": 0, "right": 0})
    assert len(list(Recording(tmp_path))) == 150
    film_by_hand(tmp_path, seed, {"left": 20, "right": 0})
    with pytest.raises(InputError, match=r"right\.mp4 started 0\.800 s before left\.mp4"):
        next(iter(Recording(tmp_path)))
    film_by_hand(tmp_path, seed, {"left": 0, "right": 3})
    with pytest.raises(InputError, match=r"left\.mp4 started 0\.120 s before right\.mp4"):
        list(Recording(tmp_path))


def test_one_video_can_hold_both_views(tmp_path):
    write_video(tmp_path / "both.mkv", [5, 6], width=64)
    assert reds(Recording(tmp_path / "both.mkv", split="side-by-side")) == [[5, 5], [6, 6]]


def test_a_damaged_video_is_named(tmp_path):
    write_video(tmp_path / "left.mkv", [1])
    (tmp_path / "right.mkv").write_bytes(b"not a video")
    with pytest.raises(InputError, match=r"right\.mkv is damaged"):
        Recording(tmp_path)
