"""An export's resizing, against the reader's own, which is Pillow's."""

import functools

import jax
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from morf_jax.front_end import fit_pictures
from morf_jax.inputs.formats.pillow import opened_picture
from morf_jax.inputs.pixels import PixelRules, fit_picture
from morf_jax.inputs.sources import PictureSource
from ordinal_jax.export.graph import Graph
from ordinal_jax.export.translation import Translator

SHAPE = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, h, w, c", constraints=["c <= 4"]), np.uint8)
SIZES = [(20, 28), (1, 1), (1, 90), (700, 3), (7, 9), (40, 56), (33, 91), (211, 130), (1200, 1601)]
# The side that is drawn lies exactly midway between two sizes, and float64 rounds it up, down or not at all.
MIDWAY = [(h, w) for h in range(1, 250) for w in range(2 * h, 700) if 2 * h * 28 % (2 * w) == w]


def source_of(fit, planes):
    recipe = PixelRules(20, 28, fit, planes == 1, (), False)
    facts = {"kind": "image", "classes": (), "range": (0, 255), "dtype": "uint8"}
    return PictureSource(shape=(20, 28, planes), recipe=recipe, **facts)


def in_onnxruntime(source):
    graph = Graph()
    image = graph.input("image", np.uint8, list("nhwc"))
    sizes = {name: graph.op("Shape", image, start=axis, end=axis + 1) for axis, name in enumerate("nhwc")}
    fitted = Translator(graph, sizes).call(functools.partial(fit_pictures, source, 255), [SHAPE], [image])
    session = onnxruntime.InferenceSession(graph.model({"fitted": fitted}, {}).SerializeToString())
    return lambda pixels: session.run(None, {"image": pixels[None]})[0][0].astype(int)


def as_read(pixels, source):
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return fit_picture(opened_picture("", image, source.recipe).pixels, source.recipe)


@pytest.mark.parametrize("planes", [1, 3])
@pytest.mark.parametrize("fit", ["pad", "crop", "stretch"])
def test_it_gives_the_readers_pixels_but_for_a_rare_rounding(fit, planes):
    source, rng, gaps = source_of(fit, planes), np.random.default_rng(0), []
    fitted = in_onnxruntime(source)
    for size in SIZES:
        for channels in (1, 2, 3, 4)[: 1 if size == SIZES[-1] else None]:
            pixels = rng.integers(0, 256, (*size, channels), np.uint8)
            gaps.append(abs(fitted(pixels) - as_read(pixels, source)))
    assert np.max(gaps) <= 1 and np.mean(gaps) < 0.01


def test_a_side_midway_between_two_sizes_is_rounded_as_the_reader_does():
    source = source_of("pad", 1)
    odd = [(h, w) for h, w in MIDWAY if round(h * (28 / w)) != round(h * 28 / w)]
    assert len(odd) > 3
    fitted, exported = (
        in_onnxruntime(source),
        jax.export.export(jax.jit(functools.partial(fit_pictures, source, 255)))(SHAPE),
    )
    for size in odd + MIDWAY[::20]:
        white = np.full((*size, 1), 255, np.uint8)
        np.testing.assert_array_equal(fitted(white), as_read(white, source))
        if size in odd[:2]:
            np.testing.assert_array_equal(exported.call(white[None])[0], as_read(white, source))
