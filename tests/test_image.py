import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.exceptions import ConvergenceWarning

from gputax.image import read_image, segment
from gputax.image.colour import to_lab, to_rgb

TRUTH = np.arange(30 * 40).reshape(30, 40) % 40 // 14
COLOURS = np.array([[20, 20, 90], [200, 40, 40], [230, 230, 120]])
PHOTO = (COLOURS[TRUTH] + np.random.default_rng(0).integers(-15, 16, (30, 40, 3))).astype(np.uint8)


def test_lab():
    rgb = np.array([[255, 0, 0], [0, 0, 255], [255, 255, 255], [119, 119, 119]])
    expected = [[53.24, 80.09, 67.20], [32.30, 79.19, -107.86], [100, 0, 0], [50.03, 0, 0]]
    assert_allclose(to_lab(np, *rgb.T), expected, atol=0.02)
    assert_array_equal(to_rgb(to_lab(np, *PHOTO.reshape(-1, 3).T)), PHOTO.reshape(-1, 3))


@pytest.mark.parametrize("method", ["kmeans", "fcm", "gmm"])
def test_segments_run_from_dark_to_light(route, method):
    found = segment(PHOTO, 3, method)
    assert_array_equal(found.labels, TRUTH)
    assert_array_equal(found.model.predict(PHOTO[::-1, 20:]), TRUTH[::-1, 20:])
    assert_allclose(found.model.colors_, COLOURS, atol=3)
    if method != "kmeans":
        assert_array_equal(found.memberships.argmax(axis=2), TRUTH)


def test_centres_are_means_over_pixels_not_over_distinct_colours():
    grey = np.array([[0] * 9 + [40, 250]], np.uint8)
    assert_allclose(segment(grey, 2).centers[0], to_lab(np, *[grey[0, :10]] * 3).mean(axis=0), atol=1e-5)


def test_masked_and_transparent_pixels_are_left_out(route):
    rgba = np.dstack([PHOTO, np.where(TRUTH == 0, 0, 255).astype(np.uint8)])
    assert_array_equal(segment(rgba, 2).labels, TRUTH - 1)
    assert_array_equal(segment(PHOTO, 2, mask=TRUTH > 0).labels, TRUTH - 1)


def test_a_device_image(cupy):
    found = segment(cupy.asarray(PHOTO), 3, "fcm")
    assert_array_equal(found.labels.get(), TRUTH)
    assert isinstance(found.memberships, cupy.ndarray)


def test_too_few_colours():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct colours"):
        assert_array_equal(segment(COLOURS[TRUTH].astype(np.uint8), 5).labels, TRUTH)


def test_files_read_as_a_viewer_shows_them(tmp_path):
    flat, exif = Image.fromarray(COLOURS[TRUTH].astype(np.uint8)), Image.Exif()
    exif[0x0112] = 6  # turn a quarter clockwise
    flat.quantize(3).save(tmp_path / "turned.png", exif=exif)
    flat.convert("CMYK").save(tmp_path / "print.tif")
    assert_array_equal(read_image(tmp_path / "turned.png"), np.rot90(flat, -1))
    assert_array_equal(read_image(tmp_path / "print.tif"), flat)


def test_what_would_be_cut_short_is_refused(tmp_path):
    Image.fromarray(TRUTH.astype(np.uint16) * 999).save(tmp_path / "deep.png")
    Image.fromarray(PHOTO).save(tmp_path / "stack.tif", save_all=True, append_images=[Image.fromarray(PHOTO)])
    with pytest.raises(ValueError, match="more than 8 bits"):
        read_image(tmp_path / "deep.png")
    with pytest.raises(ValueError, match="several frames"):
        read_image(tmp_path / "stack.tif")
    with pytest.raises(ValueError, match="uint8"):
        segment(PHOTO / 255, 3)
    with pytest.raises(ValueError, match="mode P"):
        segment(Image.fromarray(PHOTO).quantize(9), 3)
