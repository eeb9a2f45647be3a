"""A whole model, from the raw input to the answer, as the pure functions that both exports are made of."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ordinal_jax.data.cases import Bag
from ordinal_jax.data.joined.source import image_of, with_image
from ordinal_jax.evaluation.predictor import Predictor
from ordinal_jax.export.front_end import FrontEnd
from ordinal_jax.export.graph import BATCH

IMAGES = "images"
"""The first size of `image` where its images are one case."""


@dataclass(frozen=True)
class Whole:
    """`answer(predictor.arrays, prepare(raw))` is the model.

    Attributes:
        inputs: the "shape" and the "dtype" of one row in each array that `take` gives.
        front: None if it takes no images.
        of_cases: whether a call grades one case. If it is `sized`, its images may differ in size.
    """

    predictor: Predictor
    inputs: Any
    front: FrontEnd | None
    of_cases: bool = False
    sized: bool = False

    @functools.cached_property
    def count(self) -> Any:
        """The symbolic number of images or rows in a call."""
        return jax.export.symbolic_shape(IMAGES if self.of_cases else BATCH)[0]

    @property
    def rows(self) -> Any:
        """Of the answer."""
        return 1 if self.of_cases else self.count

    @property
    def steps(self) -> list[str]:
        """What the caller must still do to the images."""
        one_case = "Give all the images of one case in each call. The answer has one row."
        unequal = (
            "If they differ in size, put each in the top left corner of its place in image, and give their "
            "own heights and widths in sizes."
        )
        return [*self.front.steps, *[one_case] * self.of_cases, *[unequal] * self.sized] if self.front else []

    def taken(self, count: Any = None) -> Any:
        """The shapes that `answer` takes."""
        count = self.count if count is None else count
        shapes = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((1 if self.of_cases else count, *leaf["shape"]), leaf["dtype"]),
            self.inputs,
            is_leaf=lambda node: "dtype" in node,
        )
        if not self.of_cases:
            return shapes
        return with_image(shapes, image_of(shapes).update(shape=(count, *image_of(shapes).shape[1:])))

    def raw(self) -> dict[str, jax.ShapeDtypeStruct]:
        """The shapes that `prepare` takes. Their sizes have limits, and so a symbolic scope of their own."""
        if not self.front:
            return {}
        limits = [f"{name} <= {limit}" for name, limit in self.front.most.items()]
        shape = jax.export.symbolic_shape(
            ",".join(map(str, (self.count, *self.front.shape))), constraints=limits
        )
        raw = {"image": jax.ShapeDtypeStruct(shape, self.front.dtype)}
        return raw | ({"sizes": jax.ShapeDtypeStruct((shape[0], 2), np.int32)} if self.sized else {})

    def prepare(self, raw: dict[str, Any]) -> Any:
        """A case's images are taken in turn, since there may be thousands."""
        front = self.front
        assert front
        if not self.of_cases:
            return front.apply(raw["image"])
        return jax.lax.map(lambda one: front.apply(one["image"][None], *one.get("sizes", ()))[0], raw)

    def answer(self, arrays: Any, taken: Any) -> dict[str, Any]:
        inputs = with_image(taken, Bag(image_of(taken)[None])) if self.of_cases else taken
        return self.predictor.apply(arrays, inputs).exported()
