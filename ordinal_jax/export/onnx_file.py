"""A whole model as an ONNX graph, with the metadata that its caller needs."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from ordinal_jax.export import columns_onnx
from ordinal_jax.export.columns import Form
from ordinal_jax.export.graph import BATCH, Graph
from ordinal_jax.export.translation import Translator
from ordinal_jax.export.whole import Whole

_OUTPUTS = {
    "probabilities": "Each grade's probability, in the order of the grades.",
    "prediction": "The grade, as its place among the grades, from 0.",
    "lower": "The lowest grade of the {interval}.",
    "upper": "The highest grade of the {interval}.",
    "unfamiliar": "True if the image is unlike the training images, so that its grade may mean nothing.",
    "refer": "True if the case is among the least certain, and should go to a person.",
    "doubtful": "True if a column's value is unlike the training rows'. A row that cannot be read at all has "
    "the grades -1 and probabilities that are NaN.",
    "votes": "Each tree's expected grade.",
}


class Built(NamedTuple):
    """The `model`, and its `start` alone, whose outputs are named as `take` names them."""

    model: onnx.ModelProto
    start: onnx.ModelProto


def to_onnx(whole: Whole, form: Form | None, method: str, classes: Sequence[str]) -> Built:
    graph, shapes, sizes, values = Graph(), whole.taken(), dict[Any, Any](), {}
    translator, flags = Translator(graph, sizes), {}
    if whole.front:
        raw = _image_inputs(graph, whole, sizes)
        values["image"] = translator.call(whole.prepare, [whole.raw()], [raw])[0]
    if form:
        columns = columns_onnx.front_end(graph, form)
        values |= {name: value for name, value in columns.inputs.items() if name in shapes}
        flags = {"refused": columns.refused, "doubtful": columns.doubtful}
        sizes.setdefault(BATCH, graph.op("Shape", columns.refused))

    def answer(arrays: Any, taken: Any, flags: dict[str, Any]) -> dict[str, Any]:
        found = whole.answer(arrays, taken)
        for end, grade in ("lower", 0), ("upper", len(classes) - 1):
            found.setdefault(end, jnp.full_like(found["prediction"], grade))
        if not flags:
            return found
        found["doubtful"] = flags["doubtful"]
        return {name: _blanked(array, flags["refused"]) for name, array in found.items()}

    arrays, marks = whole.predictor.arrays, dict.fromkeys(flags, jax.ShapeDtypeStruct((whole.rows,), bool))
    taken = values if form else values["image"]
    found = translator.call(answer, [arrays, shapes, marks], [arrays, taken, flags])
    outputs = {name: found[name] for name in _OUTPUTS if name in found} | found
    kinds = shapes if form else {"image": shapes}
    start = {f" {name}": (values[name], kind.dtype, [None] * kind.ndim) for name, kind in kinds.items()}
    metadata = {"method": method, **_metadata(whole, form, classes, outputs)}
    return Built(graph.model(outputs, metadata), graph.model(start, {}))


def steps(whole: Whole, form: Form | None) -> list[str]:
    """What the caller must still do."""
    columns = "Give each column as its own input: numbers with NaN for a gap, or text that may be empty."
    return [*whole.steps, *[columns] * bool(form)]


def _image_inputs(graph: Graph, whole: Whole, sizes: dict[str, str]) -> dict[str, str]:
    """It adds the image's free sizes to `sizes`. One past its limit fails in a node whose name says so."""
    assert whole.front
    kind = whole.raw()["image"]
    shape = [size if isinstance(size, int) else str(size) for size in kind.shape]
    raw = {"image": graph.input("image", kind.dtype, shape)}
    for axis, name in enumerate(shape):
        if isinstance(name, str):
            sizes[name] = graph.op("Shape", "image", start=axis, end=axis + 1)
            if most := whole.front.most.get(name):
                rule = f"image is ({', '.join(map(str, shape))}), with at most {most} {name}"
                sizes[name] = graph.op("Gather", np.arange(most + 1), sizes[name], name=rule)
    if whole.sized:
        each = graph.op("Concat", graph.op("Shape", "image", end=1), np.array([2]), axis=0)
        full = graph.cast(graph.op("Expand", graph.op("Shape", "image", start=1, end=3), each), np.int32)
        raw["sizes"] = graph.optional_input("sizes", np.int32, [shape[0], 2], full)
    return raw


def _blanked(array: jax.Array, refused: jax.Array) -> jax.Array:
    blank = {"f": np.nan, "b": True}.get(array.dtype.kind, -1)
    return jnp.where(refused.reshape(-1, *[1] * (array.ndim - 1)), blank, array)


def _metadata(whole: Whole, form: Form | None, classes: Sequence[str], outputs: Any) -> dict[str, str]:
    coverage = whole.predictor.uncertainty.coverage
    fitted = coverage and "thresholds" in whole.predictor.arrays["uncertainty"]
    interval = f"{100 * (coverage or 0):g}% grade interval" if fitted else "scale: there is no grade interval"
    facts = {
        "grades": classes,
        "before_calling": steps(whole, form),
        "outputs": {
            name: text.format(interval=interval) for name, text in _OUTPUTS.items() if name in outputs
        },
        **({"columns": form.metadata()} if form else {}),
    }
    return {name: json.dumps(fact, ensure_ascii=False) for name, fact in facts.items()}
