import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo import InputError, read_image, write_image
from stereo.formats.images import to_grey, to_uint8

COLOUR = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)


def test_colours_agree_with_pillow(tmp_path):
    write_image(tmp_path / "左 1.PNG", COLOUR)
    assert (np.asarray(PIL.Image.open(tmp_path / "左 1.PNG")) == COLOUR).all()
    assert (read_image(tmp_path / "左 1.PNG") == COLOUR).all()


@given(
    st.tuples(st.integers(1, 300), st.integers(1, 300)),
    st.sampled_from([(), (3,)]),
    st.sampled_from([np.uint8, np.uint16]),
    st.sampled_from([1, -1, 2]),
)
def test_libpng_reads_back_any_image_that_we_wrote(tmp_path_factory, shape, channels, dtype, step):
    image = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape + channels, dtype, True)[:, ::step]
    write_image(path := tmp_path_factory.mktemp("png") / "image.png", image)
    assert np.array_equal(read_image(path), image)


@pytest.mark.parametrize("image", [COLOUR / 255, COLOUR[..., :2], COLOUR[:0], COLOUR.tolist()])
def test_what_is_no_image_is_not_written(tmp_path, image):
    with pytest.raises(InputError, match=r"a\.png must be"):
        write_image(tmp_path / "a.png", image)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
def test_reading_in_grey_gives_the_grey_of_the_colours(tmp_path, suffix):
    write_image(path := tmp_path / f"a{suffix}", COLOUR // 2 + 64)
    assert read_image(path, grey=True).astype(int) == pytest.approx(to_grey(read_image(path)).astype(int), abs=1)


def test_sixteen_bits_are_kept_and_scaled_by_their_depth(tmp_path):
    write_image(tmp_path / "deep.png", np.array([[0, 2048, 4095]], np.uint16))
    image = read_image(tmp_path / "deep.png")
    assert image.tolist() == [[0, 2048, 4095]]
    assert to_uint8(image).tolist() == [[0, 128, 255]]
    assert to_uint8(image, 16).tolist() == [[0, 8, 16]]


def test_exif_rotation_applies_only_when_asked(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(COLOUR).save(tmp_path / "turned.jpg", exif=exif)
    assert read_image(tmp_path / "turned.jpg").shape == (32, 64, 3)
    assert read_image(tmp_path / "turned.jpg", upright=True).shape == (64, 32, 3)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_cut_file_is_refused_by_name(tmp_path, suffix, share):
    path = tmp_path / f"cut{suffix}"
    write_image(path, COLOUR)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cut\..* is damaged"):
        read_image(path)
