from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.report.pictures import saliency


@pytest.mark.parametrize(
    "source",
    [
        ImageSource(kind="image", shape=(4, 5, 2), range=(0, 255)),
        VolumeSource(shape=(2, 2, 5, 2), range=(0, 255), spacing=(1, 1, 1)),
    ],
)
def test_saliency_is_the_change_of_the_expected_class_with_each_pixels_contrast(source):
    random, ids = np.random.default_rng(0), np.array(["a", "b", "c"])
    images, kernel = random.integers(1, 255, (3, *source.shape), np.uint8), random.normal(size=(40, 3)) / 1000
    images[..., 1] //= 2  # each channel has its own mean
    dataset = Dataset(
        ids=ids,
        groups=ids,
        labels=np.arange(3),
        classes=tuple("xyz"),
        take=images.__getitem__,
        source=source,
        digest="",
    )

    def apply(arrays, inputs):
        return SimpleNamespace(probabilities=jax.nn.softmax(jnp.reshape(inputs, (-1, 40)) @ arrays))

    found = saliency(SimpleNamespace(apply=apply, arrays=kernel), dataset, np.array([2, 0]))
    for image, heat in zip(images[[2, 0]], found, strict=True):
        nudges = 1e-4 * np.diag((image - image.reshape(-1, 2).mean(0)).ravel())
        more, less = (
            softmax((image.ravel() + sign * nudges) @ kernel, axis=1) @ [0, 1, 2] for sign in (1, -1)
        )
        np.testing.assert_allclose(heat, np.abs(more - less).reshape(source.shape).sum(-1) / 2e-4, atol=1e-5)
