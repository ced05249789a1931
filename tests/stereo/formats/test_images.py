import numpy as np
import PIL.Image
import pytest

from stereo import InputError, read_image, write_image
from stereo.formats.images import to_uint8

COLOUR = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)


def test_colours_agree_with_pillow(tmp_path):
    write_image(tmp_path / "左 1.PNG", COLOUR)
    assert (np.asarray(PIL.Image.open(tmp_path / "左 1.PNG")) == COLOUR).all()
    assert (read_image(tmp_path / "左 1.PNG") == COLOUR).all()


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
