"""Segmentation of arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from sklearn.exceptions import ConvergenceWarning

from gputax.image import Segmenter, pooling, segment
from gputax.image.colour import to_lab, to_rgb
from gputax.image.smoothing import smooth
from tests import naive

TRUTH = np.arange(30 * 40).reshape(30, 40) % 40 // 14
COLOURS = np.array([[20, 20, 90], [200, 40, 40], [230, 230, 120]])
PHOTO = (COLOURS[TRUTH] + np.random.default_rng(0).integers(-15, 16, (30, 40, 3))).astype(np.uint8)
GREY = PHOTO[..., 0] // 2 + PHOTO[..., 1] // 2


def lab_of(levels, white=255):
    lab = np.empty((len(levels), 3), np.float32)
    to_lab(np, levels, white, lab)
    return lab


def test_lab():
    rgb = np.array([[255, 0, 0], [0, 0, 255], [255, 255, 255], [119, 119, 119]], np.uint8)
    expected = [[53.24, 80.09, 67.20], [32.30, 79.19, -107.86], [100, 0, 0], [50.03, 0, 0]]
    assert_allclose(lab_of(rgb), expected, atol=0.02)
    assert_allclose(lab_of(rgb / 255, 1), expected, atol=0.02)
    assert_allclose(255 * to_rgb(lab_of(PHOTO.reshape(-1, 3))), PHOTO.reshape(-1, 3), atol=0.01)


@pytest.mark.parametrize("method", ["kmeans", "fcm", "gmm"])
def test_segments_run_from_dark_to_light(route, method):
    result = segment(PHOTO, 3, method)
    assert_array_equal(result.labels, TRUTH)
    assert_array_equal(result.model.predict(PHOTO[::-1, 20:]), TRUTH[::-1, 20:])
    assert_allclose(result.model.colors_, COLOURS, atol=3)
    if method != "kmeans":
        assert_array_equal(result.memberships.argmax(axis=2), TRUTH)


def test_centres_are_means_over_pixels_not_over_distinct_colours():
    grey = np.array([[0] * 9 + [40, 250]], np.uint8)
    assert_allclose(segment(grey, 2).centers, [[4], [250]])
    assert_allclose(segment(grey, 2, space="lab").centers[0], lab_of(grey.T[:10]).mean(axis=0), atol=1e-5)


def test_masked_and_transparent_pixels_are_left_out(route):
    rgba = np.dstack([PHOTO, np.where(TRUTH == 0, 0, 255).astype(np.uint8)])
    assert_array_equal(segment(rgba, 2).labels, TRUTH - 1)
    assert_array_equal(segment(PHOTO, 2, mask=TRUTH > 0).labels, TRUTH - 1)
    holed = np.where(TRUTH[..., None] > 0, PHOTO / 255, np.nan)
    result = segment(holed, 2, "fcm", smoothing=0.4)
    assert_array_equal(result.labels, TRUTH - 1)
    assert_allclose(result.memberships.sum(axis=2), TRUTH > 0, atol=1e-5)
    assert_array_equal(result.model.predict(rgba.astype(np.uint16) * 257), TRUTH - 1)
    assert (result.model.predict(PHOTO, TRUTH < 0) == -1).all()


def test_a_device_image(cupy):
    result = segment(cupy.asarray(PHOTO), 3, "fcm")
    assert_array_equal(result.labels.get(), TRUTH)
    assert isinstance(result.memberships, cupy.ndarray)


def test_too_few_colours():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct colours"):
        assert_array_equal(segment(COLOURS[TRUTH].astype(np.uint8), 5).labels, TRUTH)


@pytest.mark.parametrize("photo", [PHOTO, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize(
    ("dtype", "white"), [("u2", 65535), (">u2", 4095), ("f4", 1), ("f8", 255), ("i4", 255)]
)
def test_the_depth_changes_no_label(route, photo, dtype, white):
    shallow = segment(photo, 3)
    image = (photo * (white / 255)).astype(dtype)
    deep = segment(image, 3)
    assert_array_equal(deep.labels, shallow.labels)
    assert_allclose(deep.quantized() * (255 / white), shallow.quantized(), atol=0.6)
    assert deep.quantized().dtype.name == image.dtype.name
    assert_array_equal(shallow.model.predict(image), shallow.labels)


def test_steps_finer_than_8_bits_are_seen(route):
    for image in ((TRUTH + 40_000).astype(np.uint16), (TRUTH - 1).astype(np.int16), 1 + TRUTH * 1e-12):
        assert_array_equal(segment(image, 3).labels, TRUTH)


def test_many_distinct_colours_give_the_labels_of_plain_k_means(route):
    image = np.random.default_rng(0).integers(256, size=(260, 260, 3), dtype=np.uint8)
    result = segment(image, 2)
    lab = lab_of(image.reshape(-1, 3))
    squared_distances = ((lab[:, None] - result.centers.astype(float)) ** 2).sum(axis=2)
    assert_array_equal(result.labels.ravel(), squared_distances.argmin(axis=1))


def test_axes(route):
    bands = np.dstack([PHOTO, PHOTO]).astype(np.uint16)
    volume = np.stack([GREY] * 6)
    assert_array_equal(segment(bands, 3, channel_axis=-1).labels, TRUTH)
    assert_array_equal(segment(bands, 3, mask=TRUTH >= 0).labels, TRUTH)
    assert segment(bands[..., :4], 3).centers.shape == (3, 4)  # infrared, not alpha
    assert_array_equal(segment(PHOTO.transpose(2, 0, 1), 3, channel_axis=0).labels, TRUTH)
    assert_array_equal(segment(volume, 3).labels, [TRUTH] * 6)
    assert_array_equal(segment(np.stack([PHOTO] * 2), 3).labels, [TRUTH] * 2)
    assert_array_equal(segment(Image.fromarray(PHOTO).quantize(64), 3).labels, TRUTH)
    for image in (bands, PHOTO.transpose(2, 0, 1)):
        with pytest.raises(ValueError, match=r"ambiguous.*channel_axis"):
            segment(image, 3)
    with pytest.raises(ValueError, match="6 bands"):
        segment(PHOTO, 3).model.set_params(channel_axis=-1).predict(bands)


def test_pytorch_puts_its_bands_first():
    torch = pytest.importorskip("torch")
    assert_array_equal(segment(torch.from_numpy(PHOTO).permute(2, 0, 1) / 255, 3).labels, TRUTH)


def test_spatial_fuzzy_c_means_sees_through_noise(route):
    side = 128 if route == "cupy" else 256
    rows, columns = np.indices((side, side))
    in_disc = np.hypot(rows - side / 2, columns - side / 2) < side / 4
    truth = np.where(in_disc, 2, 2 * columns // side)  # a disc on two halves
    image = np.take([0.2, 0.5, 0.8], truth) + np.random.default_rng(0).normal(0, 0.15, truth.shape)
    result = segment(image, 3, "sfcm")
    assert (result.labels == truth).mean() >= 0.98
    squares = (image[..., None] - result.centers[:, 0]) ** 2
    energies = squares + 6 * ndimage.uniform_filter(squares, (5, 5, 1))
    assert_array_equal(result.labels[2:-2, 2:-2], energies.argmin(axis=2)[2:-2, 2:-2])


@pytest.mark.parametrize("shape", [(9, 700, 3), (5, 6, 7, 1)])
def test_smoothing_is_a_gaussian_over_the_kept_pixels(backend, shape):
    rng = np.random.default_rng(0)
    values = rng.random(shape)
    kept = rng.random(shape[:-1]) > 0.3

    def blur_kept(image):
        return ndimage.gaussian_filter(image * kept[..., None], 1.5, mode="constant", axes=range(kept.ndim))

    result = smooth(backend, backend.xp.asarray(values), backend.xp.asarray(kept), sigma=1.5, blend=False)
    assert_allclose(backend.to_host(result)[kept], (blur_kept(values) / blur_kept(1.0))[kept])


def test_position_parts_equal_pixels(route):
    labels = segment(np.zeros((4, 40), np.uint8), 2, position=1).labels
    assert (labels[:, :19] == labels[0, 0]).all() and (labels[:, 21:] != labels[0, 0]).all()


def test_islands_join_what_surrounds_them(route):
    image = (TRUTH * 100).astype(np.uint8)
    image[3:6, 3:6] = 200  # an island of 9 pixels
    image[0, 39] = 0  # one in a corner
    image[20:24, 18:21] = 0  # 12 pixels, which stay
    kept = np.ones(TRUTH.shape, bool)
    kept[27:, :3] = False
    kept[29, 0] = True  # an island that nothing touches
    expected = np.where(kept, TRUTH, -1)
    expected[20:24, 18:21] = 0
    assert_array_equal(segment(image, 3, mask=kept, min_size=10).labels, expected)


def test_what_is_made_of_the_labels():
    result = segment(COLOURS[TRUTH].astype(np.uint8), 3)
    assert_array_equal(result.quantized(), COLOURS[TRUTH])
    assert np.flatnonzero(result.boundaries().all(axis=0)).tolist() == [13, 27]
    assert result.boundaries().sum() == 60
    table = result.table()
    assert table["pixels"].tolist() == [420, 420, 360]
    assert table["red"].tolist() == [20, 200, 230]
    assert table["column"].tolist() == [6.5, 20.5, 33.5]


def test_a_segmentation_outlives_the_next_fit_of_its_model():
    segmenter = Segmenter(3, "fcm").fit(PHOTO)
    result = segmenter.segment(PHOTO)
    segmenter.set_params(n_segments=2, position=0.5).fit(GREY)
    assert_array_equal(result.memberships.argmax(axis=2), TRUTH)
    assert_allclose(result.quantized(), COLOURS[TRUTH], atol=3)


@pytest.mark.parametrize("container", [list, iter])
def test_too_few_masks(container):
    with pytest.raises(ValueError, match="images, but 2 masks"):
        Segmenter(3).fit(container([PHOTO] * 3), mask=[None, None])


def test_many_images_give_the_model_of_their_union(route):
    parts = [PHOTO[:, :10], PHOTO[:, 10:25], PHOTO[:, 25:]]
    whole = segment(PHOTO, 3)
    assert_array_equal(Segmenter(3).fit(iter(parts)).centers_, whole.centers)
    mixed = Segmenter(3).fit(
        [parts[0] / 255, parts[1].astype(np.uint16) * 257, parts[2], PHOTO[..., 0]],
        mask=[None, None, None, TRUTH < 0],
    )
    assert_allclose(mixed.centers_, whole.centers, atol=1e-3)


def test_a_pool_stays_small_and_fair(monkeypatch):
    monkeypatch.setattr(pooling, "MAX_LEVELS", 2000)
    images = (np.full((20, 20), level) for level in np.linspace(0, 1, 200))
    pool = pooling.PixelPool(np.random.default_rng(0))
    for image in images:
        pool.add(Segmenter()._read_pixels(image, None, for_fit=True).rows)
    (rows,) = pool.rows()
    assert len(rows.levels) < 2100 and rows.levels.mean() == pytest.approx(0.5, abs=0.02)
    assert rows.counts.sum() == pytest.approx(80_000, rel=0.05)


@pytest.mark.many_kernels
@pytest.mark.parametrize("hot", [1e12, 3.4e38, -3.4e38])
@pytest.mark.parametrize("position", [0, 0.05])
@pytest.mark.parametrize("bands", [1, 3])
def test_a_hot_pixel_sets_no_scale_for_the_rest(route, hot, position, bands):
    truth = np.tile(np.arange(30) // 10, (20, 1))
    colours = np.array([[0.9, 0.2, 0.2], [0.5, 0.8, 0.2], [0.1, 0.3, 0.8]])[:, :bands]
    image = (colours[truth] + np.random.default_rng(0).normal(0, 0.02, (20, 30, bands))).astype("f4")
    image[5, 5] = hot
    truth[5, 5] = 3
    assert naive.same_partition(segment(image, 4, position=position).labels.ravel(), truth.ravel())
    assert np.isfinite(segment(image, 4, smoothing=1).centers).all()
