"""What every source carries: its origin, capture times, poses and one bit depth."""

import json
import pickle
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import PIL.Image
import pytest
from PIL.ExifTags import GPS, IFD, Base

from stereo import FrameSet, InputError, Pose, Recording, write_image
from stereo.capture import FrameInfo, Source, as_source, load_poses, record

SCENE = np.random.default_rng(0).uniform(0, 0.9, (40, 60))
BLANK = np.zeros((4, 6), np.uint8)
MOVED = Pose.from_rotation_vector([0.1, 0.2, 0.3], [1, 2, 3])


def exposed(bits, light=1.0, shift=0):
    return (SCENE * light * 2**bits).astype(np.uint16) << shift


def folder_of(folder, images, suffix=".png"):
    for number, image in enumerate(images):
        write_image(folder / f"shot{number}{suffix}", image)
    return folder


def write_poses(folder, poses):
    matrices = {key: pose.matrix.tolist() for key, pose in poses.items()}
    (folder / "poses.json").write_text(json.dumps({"version": 1, "asset_from_rig": matrices}), "utf-16")


@pytest.mark.parametrize(
    ("images", "declared", "bits"),
    [
        *(([exposed(bits, 0.01), exposed(bits), exposed(bits, 0.2)], None, bits) for bits in (10, 12, 14, 16)),
        ([exposed(12, 0.05)], None, 12),
        ([exposed(12, 0.02, shift=4)], None, 16),
        ([exposed(8, 0.04) * 257], None, 16),
        ([exposed(8, shift=4)], None, 12),
        ([exposed(16, 0.05)], 16, 16),
        ([exposed(12, shift=4)], 12, 16),
        ([BLANK], 12, 8),
    ],
)
def test_a_source_has_one_bit_depth(tmp_path, images, declared, bits):
    stored = Recording(folder_of(tmp_path, images), bit_depth=declared)
    listed = as_source([{"camera": image} for image in images], bit_depth=declared)
    assert {frames.bit_depth for frames in (*stored, *listed)} == {bits}


def test_a_header_gives_the_bit_depth(tmp_path):
    (tmp_path / "dark.pgm").write_bytes(b"P5 60 40 16383\n" + exposed(14, 0.05).astype(">u2").tobytes())
    [frames] = Recording(tmp_path)
    assert frames.bit_depth == 14 and np.array_equal(frames["camera"], exposed(14, 0.05))


def test_an_overflow_is_never_clipped_silently(tmp_path, caplog):
    images = [exposed(12), exposed(14), exposed(12, 0.5)]
    for source in (
        Recording(folder_of(tmp_path, images), bit_depth=12),
        as_source(({"camera": image} for image in images), bit_depth=12),
    ):
        first, bright, last = source
        assert first.bit_depth == last.bit_depth == 12
        with pytest.raises(InputError, match=r"above the 12 bits.*--bit-depth"):
            _ = bright.bit_depth
    assert [frames.bit_depth for frames in as_source({"camera": image} for image in images)] == [12, 14, 14]
    assert "overflows the 12 bits" in caplog.text


def test_a_recording_keeps_times_poses_and_bit_depth(tmp_path):
    taken = datetime(2026, 3, 4, 5, 6, 7, tzinfo=timezone(timedelta(hours=2)))
    sets = [
        FrameSet({"a": exposed(14, 0.01)}, key="1", captured=taken, asset_from_rig=MOVED),
        FrameSet({"a": exposed(14, 0.01)}, key="2", info={"a": FrameInfo(host_time_s=1e9)}),
    ]
    record(as_source(sets, bit_depth=14), tmp_path)
    source = Recording(tmp_path)
    first, second = pickle.loads(pickle.dumps(list(source)))
    assert (first.captured, second.captured) == (taken, datetime.fromtimestamp(1e9, UTC))
    assert np.allclose(first.asset_from_rig.matrix, MOVED.matrix) and second.asset_from_rig is None
    assert (first.bit_depth, first.origin, source.posed) == (14, source.origin, True)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize(
    ("tags", "gps", "taken"),
    [
        ({Base.OffsetTimeOriginal: "-03:30", Base.SubsecTimeOriginal: "25"}, {}, "2026-03-04T05:06:07.25-03:30"),
        ({}, {GPS.GPSDateStamp: "2026:03:03", GPS.GPSTimeStamp: (21.0, 6.0, 7.0)}, "2026-03-03T21:06:07Z"),
        ({Base.OffsetTimeOriginal: "   :  "}, {}, "2026-03-04T05:06:07"),
        ({Base.DateTimeOriginal: "0000:00:00 00:00:00"}, {}, None),
    ],
)
def test_exif_gives_the_capture_time(tmp_path, suffix, tags, gps, taken):
    exif = PIL.Image.Exif()
    exif[IFD.Exif], exif[IFD.GPSInfo] = {Base.DateTimeOriginal: "2026:03:04 05:06:07", **tags}, gps
    PIL.Image.fromarray(BLANK).save(tmp_path / f"a{suffix}", exif=exif)
    write_image(tmp_path / f"b{suffix}", BLANK)
    times = [frames.captured for frames in Recording(tmp_path, one_camera=True)]
    assert times == [taken and datetime.fromisoformat(taken).astimezone(), None]


def test_steps_keep_what_a_source_carries(tmp_path):
    folder = folder_of(tmp_path / "cabinet 12", [BLANK] * 3)
    write_poses(folder, {"shot1": MOVED})
    (folder / "other.heic").write_bytes(b"photo")
    source = as_source(Recording(folder).take(2).through(lambda sets: sets))
    assert (source.origin.name, source.origin.folder, source.posed) == ("cabinet 12", folder, True)
    assert [one.path.name for one in source.unread] == ["other.heic"]
    assert [frames.asset_from_rig is None for frames in source] == [True, False]
    assert [frames.asset_from_rig for frames in source.with_poses({"shot0": MOVED})] == [MOVED, None]


def test_poses_of_no_frame_are_refused(tmp_path):
    write_poses(folder_of(tmp_path, [BLANK]), {"shot0.png": MOVED})
    with pytest.raises(InputError, match=r"keys such as 'shot0', not 'shot0\.png'"):
        Recording(tmp_path)
    with pytest.raises(InputError, match=r"keys such as '0', not 'shot0\.png'"):
        list(as_source([{"a": BLANK}]).with_poses(load_poses(tmp_path / "poses.json")))


@pytest.mark.parametrize("matrix", [np.eye(4)[:3], np.diag([2, 1, 1, 1]), np.ones((4, 4))])
def test_a_matrix_that_is_no_pose_is_named(tmp_path, matrix):
    (tmp_path / "poses.json").write_text(json.dumps({"version": 1, "asset_from_rig": {"k7": matrix.tolist()}}))
    with pytest.raises(InputError, match=r"not a pose file: asset_from_rig\.k7"):
        load_poses(tmp_path / "poses.json")


@pytest.mark.parametrize("changed", ["sets.jsonl", "a/000000.png", "new.heic", "notes/x.mp4", "report/report.html"])
def test_the_signature_follows_the_input_alone(tmp_path, changed):
    record([{"a": BLANK}], tmp_path)
    before = Recording(tmp_path).origin
    (tmp_path / changed).parent.mkdir(exist_ok=True)
    with (tmp_path / changed).open("ab") as file:
        file.write(b"\n")
    assert (Recording(tmp_path).origin == before) == changed.startswith("report")
    assert as_source([]).origin != as_source([]).origin


def test_refilled_arrays_are_copied():
    def refilling():
        image = BLANK.copy()
        for level in range(3):
            image[:] = level
            yield {"a": image}

    class Own(Source):
        names = ("a",)

        def __iter__(self):
            return (FrameSet(images, key=str(key)) for key, images in enumerate(refilling()))

    for source in (as_source(refilling(), live=True), as_source(Own(), live=True)):
        assert (source.names, source.live) == (("a",), True)
        found = [(frames.key, frames["a"][0, 0], frames.origin) for frames in list(source)]
        assert found == [(str(level), level, source.origin) for level in range(3)]


@pytest.mark.parametrize("given", [{"a": BLANK}, [BLANK], "folder", None])
def test_what_is_no_source_is_refused(given):
    with pytest.raises(InputError, match="Give a source of frame sets"):
        list(as_source(given))
