"""Checks an ONNX graph in onnxruntime before it is written.

Made-up images are unlike any patient's, and a network may give them all one certain answer, as a wrong graph
would too. So the start of the graph is compared on its own, and the rest is also opened at its dense layers:
their values are compared, and then replaced by noise that takes the head, the calibration and the grade
intervals through their whole range.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import onnx
import onnxruntime

from ordinal_jax.errors import InputError
from ordinal_jax.export.graph import Graph
from ordinal_jax.export.onnx_file import Built
from ordinal_jax.export.programs import run, trace, walk
from ordinal_jax.export.translation import Translator
from ordinal_jax.export.whole import Whole
from ordinal_jax.training.compiling import effort

IMAGE_TOLERANCE, TABLE_TOLERANCE = 2e-3, 1e-4
_NOISY_ROWS, _NOISE_WIDTH = 96, 251


class Trial(NamedTuple):
    """One call's inputs, what `take` gives for them, and what `predict` answers."""

    feed: dict[str, np.ndarray]
    taken: Any
    answer: dict[str, np.ndarray]


def check(built: Built, whole: Whole, trials: Sequence[Trial]) -> float:
    """The largest difference from `predict` in a probability. It refuses a graph that differs."""
    start = _session(built.start)
    for trial in trials:
        found = start(trial.feed)
        for name, array in (trial.taken if isinstance(trial.taken, dict) else {"image": trial.taken}).items():
            ours, theirs = found[f" {name}"].astype(float), array.astype(float)
            _require(f"the prepared {name}", ours, theirs, 1 if name == "image" else 1e-6 * _scale(theirs))
    if whole.front:
        _check_opened(whole, trials[0].taken)
    answers = list(map(_session(built.model), (trial.feed for trial in trials)))
    tolerance = IMAGE_TOLERANCE if whole.front else TABLE_TOLERANCE
    return _compare(answers, [trial.answer for trial in trials], tolerance)["probabilities"]


def _check_opened(whole: Whole, taken: Any) -> None:
    arrays, shapes = whole.predictor.arrays, whole.taken()
    program, results = trace(whole.answer, arrays, shapes)

    def opened(arrays: Any, taken: Any, noise: Any = None) -> dict[str, Any]:
        """The dense layers' values or, with `noise` in their place, the answer."""
        layers: dict[str, Any] = {}

        def step(operation: Any, operands: list[Any]) -> Sequence[Any]:
            found, kind = run(operation, operands), operation.primitive.name
            adds_bias = kind == "add" and any(operands[0] is layer for layer in layers.values())
            *rows, width = found[0].shape or (0,)
            if not ((kind == "dot_general" or adds_bias) and rows == [whole.rows] and isinstance(width, int)):
                return found
            places = (17 * len(layers) + np.arange(width)) % _NOISE_WIDTH
            layer = found[0] if noise is None else noise[:, places]
            return [layers.setdefault(f"dense layer {len(layers) + 1}", layer)]

        answer = walk(program, jax.tree.leaves((arrays, taken)), step)
        return layers if noise is None else jax.tree.unflatten(jax.tree.structure(results), answer)

    for ours, theirs in _both_ways(opened, whole, [shapes], [[taken]]):
        for name, values in theirs.items():
            _require(name, ours[name], values, 1e-3 * _scale(values))
    rng, rows = np.random.default_rng(0), 1 if whole.of_cases else len(jax.tree.leaves(taken)[0])
    scales = rng.choice([0.5, 0.8, 3], (_NOISY_ROWS // rows, rows, 1))
    draws = (scales * rng.normal(size=(*scales.shape[:2], _NOISE_WIDTH))).astype(np.float32)
    kinds = [shapes, jax.ShapeDtypeStruct((whole.rows, _NOISE_WIDTH), np.float32)]
    ours, theirs = zip(*_both_ways(opened, whole, kinds, [[taken, noise] for noise in draws]), strict=True)
    _compare(ours, theirs, 1e-3)


def _both_ways(
    function: Callable[..., Any], whole: Whole, shapes: list[Any], calls: list[list[Any]]
) -> Iterator[tuple[Any, Any]]:
    """For each call of `function(arrays, *call)`, the results in onnxruntime and in JAX."""
    graph, arrays, kinds = Graph(), whole.predictor.arrays, jax.tree.leaves(shapes)
    names = [graph.input(str(place), kind.dtype, [None] * kind.ndim) for place, kind in enumerate(kinds)]
    free = [(str(kind.shape[0]), name) for name, kind in zip(names, kinds, strict=True)]
    translator = Translator(graph, {size: graph.op("Shape", name, end=1) for size, name in free})
    if not (outputs := translator.call(function, [arrays, *shapes], [arrays, names])):
        return
    session, exported = (
        _session(graph.model(outputs, {})),
        jax.export.export(jax.jit(function))(arrays, *shapes),
    )
    in_jax = jax.jit(exported.call, compiler_options=effort(sum(map(np.size, jax.tree.leaves(calls[0])))))
    for call in calls:
        yield session(dict(zip(names, jax.tree.leaves(call), strict=True))), in_jax(arrays, *call)


def _session(model: onnx.ModelProto) -> Callable[[Mapping[str, np.ndarray]], dict[str, np.ndarray]]:
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


def _compare(ours: Sequence[Any], theirs: Sequence[Any], tolerance: float) -> dict[str, float]:
    """The largest difference in each real output. Rounding may tip a rare row's grade over a cut-off."""
    differences = {}
    for name in sorted(theirs[0], key=lambda name: name != "probabilities"):
        found, expected = (np.concatenate([call[name] for call in calls]) for calls in (ours, theirs))
        if expected.dtype.kind == "f":
            differences[name] = _require(name, found, expected, tolerance * _scale(expected))
        elif (wrong := np.sum(found != expected)) > 1 + len(expected) // 100:
            raise _differs(f"{name} in {wrong} of {len(expected)} rows")
    return differences


def _scale(values: np.ndarray) -> float:
    return float(np.abs(values).max(initial=1, where=np.isfinite(values)))


def _require(name: str, ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> float:
    if ours.shape != theirs.shape:
        raise _differs(f"the shape of {name}")
    alike = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if not (difference := float(np.abs(ours - theirs).max(initial=0, where=~alike))) <= tolerance:
        raise _differs(f"{name} by {difference:.2g}")
    return difference


def _differs(what: str) -> InputError:
    return InputError(
        f"On made-up input, the ONNX graph differs from the model in {what}, so nothing was written. That "
        "is a fault of morf-jax or of onnxruntime. A file that ends in .jax can still be written."
    )
