import jax
import numpy as np
import pytest

from morf_jax.augment import CONTRAST, NOISE, WARP, augment, mean_over_views
from morf_jax.options import AUGMENTATIONS

KEY = jax.random.key(0)
IMAGE = np.random.default_rng(0).random((6, 6, 2), np.float32)
COPIES = np.stack([IMAGE] * 100)
EVERY_TURN = [np.rot90(image, turns) for image in (IMAGE, IMAGE[::-1]) for turns in range(4)]
EDGED = np.pad(IMAGE, [(1, 1), (1, 1), (0, 0)], "edge")


@pytest.mark.parametrize(
    ("kinds", "views"),
    [
        ((), [IMAGE]),
        (("mirror",), [IMAGE, IMAGE[:, ::-1]]),
        (("flip",), [IMAGE, IMAGE[::-1]]),
        (("reverse",), [IMAGE, IMAGE[..., ::-1]]),
        (("rotate",), [np.rot90(IMAGE, turns) for turns in range(4)]),
        (("shift",), [EDGED[r : r + 6, c : c + 6] for r, c in np.ndindex(3, 3)]),
    ],
)
def test_each_kind_gives_all_its_views_and_no_other(kinds, views):
    found = np.asarray(jax.jit(augment, static_argnums=2)(KEY, COPIES, kinds))
    assert {image.tobytes() for image in found} == {view.tobytes() for view in views}


@pytest.mark.parametrize(
    ("kinds", "views"),
    [
        (("shift", "noise"), [IMAGE]),
        (("mirror", "flip"), [IMAGE, IMAGE[::-1], IMAGE[:, ::-1], IMAGE[::-1, ::-1]]),
        (("flip", "rotate"), EVERY_TURN),
        (("mirror", "flip", "rotate"), EVERY_TURN),
    ],
)
def test_the_mean_counts_each_view_once(kinds, views):
    found = jax.jit(lambda images: mean_over_views(jax.numpy.square, images, kinds))(COPIES[:1])
    np.testing.assert_allclose(found[0], np.square(views).mean(0), atol=1e-6)


def test_noise_has_its_stated_size():
    assert np.std(augment(KEY, COPIES, ["noise"]) - COPIES) == pytest.approx(NOISE, rel=0.05)


def test_a_warp_is_affine_and_fills_its_stated_range():
    grid = np.indices((41, 61), np.float32).transpose(1, 2, 0)  # each pixel holds its own place
    found = np.asarray(augment(KEY, np.stack([grid] * 300), ["warp"]))
    centre = found[:, 20, 30]
    matrices = np.stack([found[:, 25, 30] - centre, found[:, 20, 35] - centre], axis=2) / 5
    np.testing.assert_allclose(found[:, 12, 37], centre + matrices @ [-8, 7], atol=1e-3)
    scales = np.log(np.linalg.norm(matrices, axis=1))
    seen = {
        "angle": np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0]),
        "zoom": scales.mean(1),
        "stretch": np.diff(scales) / 2,
        "down": (centre[:, 0] - 20) / 41,
        "right": (centre[:, 1] - 30) / 61,
    }
    for name, limit in WARP.items():
        assert (seen[name].min(), seen[name].max()) == pytest.approx((-limit, limit), rel=0.05)


def test_contrast_keeps_black_and_fills_its_stated_range():
    greys = np.tile(np.float32([0, 1 / np.e, 1]), (300, 1, 1))[..., None]
    black, grey, white = np.asarray(augment(KEY, greys, ["contrast"]))[:, 0, :, 0].T
    assert not black.any()
    for name, seen in {"gain": np.log(white), "gamma": np.log(np.log(white / grey))}.items():
        assert (seen.min(), seen.max()) == pytest.approx((-CONTRAST[name], CONTRAST[name]), rel=0.05)


def test_draws_do_not_depend_on_the_devices():
    two = jax.pmap(lambda images: augment(KEY, images, AUGMENTATIONS, "d"), "d")(
        COPIES.reshape(2, 50, 6, 6, 2)
    )
    one = jax.jit(lambda images: augment(KEY, images, AUGMENTATIONS))(COPIES)
    np.testing.assert_allclose(np.reshape(two, one.shape), one, atol=1e-6)
