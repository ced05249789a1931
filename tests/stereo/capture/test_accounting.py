"""Whatever looks like a photo or a video is read, or named."""

import io
import struct

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detection.data import load_dataset
from detection.data.image_files import list_files, unread_among
from stereo import InputError, Recording, read_image, write_image
from stereo.capture import record

PHOTO = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (64, 48))


def put(path, kind="PNG", pages=1, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    more = [PIL.Image.fromarray(PHOTO // page) for page in range(2, pages + 1)]
    PIL.Image.fromarray(PHOTO).save(path, kind, **options, **{"save_all": True, "append_images": more} if more else {})


def reasons(source):
    list(source)
    return {one.path.relative_to(source.origin.folder).as_posix(): one.reason for one in source.unread}


def film(path, frames=200, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, (64, 48))
    for number in range(frames):
        writer.write(np.roll(PHOTO, number, 1))
    writer.release()


@pytest.mark.parametrize(
    ("suffix", "kind"),
    [
        *((suffix, "JPEG") for suffix in (".jfif", ".JPE", "", ".0001")),
        *((f".{kind.lower()}", kind) for kind in ("AVIF", "GIF", "TGA", "PCX", "QOI", "SGI", "MPO", "DDS")),
        (".jp2", "JPEG2000"),
        (".jpg", "PNG"),
    ],
)
def test_whatever_pillow_reads_is_read(tmp_path, suffix, kind):
    for side in ("left", "right"):
        put(tmp_path / f"{side}1{suffix}", kind)
    (tmp_path / "README").write_text("Good photos.\n" * 100)
    [frames] = source = Recording(tmp_path)
    assert not source.unread
    assert np.abs(frames["right"].astype(int) - PHOTO).mean() < 8


@given(
    st.sampled_from(["AVIF", "GIF", "TGA", "QOI", "DDS", "TIFF", "SGI", "WEBP"]),
    st.integers(0, 200),
    st.binary(max_size=9),
)
def test_damage_is_an_input_error_in_any_format(tmp_path_factory, kind, at, junk):
    put(path := tmp_path_factory.mktemp("damaged") / "a.png", kind)
    path.write_bytes(path.read_bytes()[:at] + junk)
    [frames] = Recording(path)
    with pytest.raises(InputError, match=r"a\.png"):
        frames["camera"]


def test_a_data_set_reads_every_format_and_names_the_rest(tmp_path, caplog):
    (tmp_path / "classes.txt").write_text("crack\n")
    for name, kind in {"a.jfif": "JPEG", "b.tga": "TGA", "c.heic": "PNG"}.items():
        put(tmp_path / name, kind)
    for stem in "ab":
        (tmp_path / f"{stem}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    data = load_dataset(tmp_path)
    assert [sample.read().shape for sample in (*data.train, *data.val)] == [PHOTO.shape] * 2
    assert "c.heic: This format can't be read" in caplog.text


def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path):
    put(path := tmp_path / "a.jpg", "JPEG")
    whole, encoded = read_image(path), path.read_bytes()
    path.write_bytes(encoded[:-2])
    assert np.abs(read_image(path).astype(int) - whole).max() <= 1
    path.write_bytes(encoded[:-100])
    with pytest.raises(InputError, match="cut short"):
        read_image(path)


def test_postscript_is_never_run(tmp_path):
    put(tmp_path / "a.jpg", "EPS")
    with pytest.raises(InputError, match="not an image") as caught:
        read_image(tmp_path / "a.jpg")
    assert "no format of photos" in str(caught.value.__cause__)


def test_every_other_file_is_named_with_its_reason(tmp_path, caplog):
    for name in ("left1.png", "right1.png", "left2.png", "overview.png", "old/left1.png", ".hidden.png"):
        put(tmp_path / name)
    for name in ("left3.tif", "right3.tif"):
        put(tmp_path / name, "TIFF", pages=1 + name.startswith("left"))
    for name in ("left1.dng", "left4.NEF"):
        put(tmp_path / name, "TIFF")
    (tmp_path / "IMG_7").write_bytes(b"\0\0\0\x18ftypheic")
    film(tmp_path / "walk.mp4", 2)
    expected = {
        "left2.png": "no partner from 'right'",
        "overview.png": "fits no camera",
        "walk.mp4": "fits no camera",
        "old/left1.png": "folder is no camera's",
        "left3.tif": "several images",
        "left4.NEF": "format can't be read",
        "IMG_7": "format can't be read",
    }
    found = reasons(Recording(tmp_path))
    assert found.keys() == expected.keys()
    assert all(expected[name] in found[name] and name in caplog.text for name in found)
    files = list_files(tmp_path)
    named = {one.path.name for one in unread_among(files, [path for path in files if path.suffix in (".png", ".tif")])}
    assert named == {"walk.mp4", "left3.tif", "left4.NEF", "IMG_7"}


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "WEBP", "PNG", "MPO"])
def test_further_pages_are_named(tmp_path, kind):
    put(tmp_path / f"stack.{kind}", kind, pages=3)
    assert list(reasons(Recording(tmp_path))) == [f"stack.{kind}"]


def test_a_preview_is_no_further_page(tmp_path):
    put(tmp_path / "DJI_0001.JPG", "MPO", save_all=True, append_images=[PIL.Image.fromarray(PHOTO[::4, ::4])])
    assert not reasons(Recording(tmp_path))


def test_a_folder_of_unreadable_photos_says_so(tmp_path):
    (tmp_path / "IMG_1.HEIC").write_bytes(b"photo")
    with pytest.raises(InputError, match=r"IMG_1\.HEIC: This format can't be read"):
        Recording(tmp_path, one_camera=True)


def test_a_recording_and_its_index_are_compared(tmp_path):
    record([{"left": PHOTO, "right": PHOTO}] * 3, tmp_path)
    for name in ("left/000001.png", "right/000001.png", "right/000002.png"):
        (tmp_path / name).unlink()
    write_image(tmp_path / "left/000009.png", PHOTO)
    found = reasons(Recording(tmp_path))
    assert found.keys() == {"left/000001.png", "left/000002.png", "left/000009.png"}
    assert "every image is gone" in found["left/000001.png"] and "doesn't list it" in found["left/000009.png"]


def test_a_recording_never_replaces_its_input(tmp_path):
    record([{"left": PHOTO}], tmp_path)
    with pytest.raises(InputError, match="is the input"):
        record(Recording(tmp_path).take(1), tmp_path, overwrite=True)


def test_one_camera_takes_any_names_sizes_and_videos(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    put(tmp_path / "left1.jpg", "JPEG", exif=exif)
    for name in ("right1.png", "a_1.png", "a_1.bmp"):
        put(tmp_path / name)
    film(tmp_path / "a.mp4", 2)
    film(tmp_path / "a.avi", 2)
    (tmp_path / "broken.mp4").write_bytes(b"video")
    source = Recording(tmp_path, one_camera=True)
    shapes = {frames.key: frames["camera"].shape[:2] for frames in source}
    assert (len(shapes), source.count, shapes["left1"], shapes["right1"]) == (8, 8, (64, 48), (48, 64))
    assert [(one.path.name, "damaged" in one.reason) for one in source.unread] == [("broken.mp4", True)]


@pytest.mark.parametrize(("name", "share"), [("a.avi", 0.5), ("a.avi", 0.91), ("a.mkv", 0.5), ("a.mkv", 0.95)])
def test_a_cut_video_is_named(tmp_path, name, share):
    film(path := tmp_path / name, codec="MJPG")
    assert not reasons(Recording(tmp_path))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert "of its 200 frames can be read" in reasons(Recording(tmp_path))[name]


def test_an_mp4_file_that_lacks_its_last_frames_is_named(tmp_path):
    film(path := tmp_path / "a.mp4")
    assert not reasons(Recording(tmp_path))
    content = bytearray(path.read_bytes())
    end = content.rindex(b"moov") - 4
    content[end - 600 : end] = bytes(600)
    path.write_bytes(content)
    assert "of its 200 frames can be read" in reasons(Recording(tmp_path))["a.mp4"]


def test_a_rotation_tag_turns_a_lone_camera_but_no_rig(tmp_path):
    film(tmp_path / "left.mp4", 2)
    content = io.BytesIO((tmp_path / "left.mp4").read_bytes())
    content.seek(content.getvalue().rindex(b"tkhd") + 44)
    content.write(struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0))  # a quarter turn
    for side in ("left", "right"):
        (tmp_path / f"{side}.mp4").write_bytes(content.getvalue())
    assert next(iter(Recording(tmp_path)))["left"].shape == (48, 64, 3)
    assert next(iter(Recording(tmp_path / "left.mp4", one_camera=True)))["camera"].shape == (64, 48, 3)
