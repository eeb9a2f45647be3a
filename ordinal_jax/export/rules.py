"""The ONNX operators for each of JAX's primitives that has near relatives there."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ordinal_jax.errors import InputError
from ordinal_jax.export.graph import Graph

Rule = Callable[..., Any]
"""It gets the `Site`, the operands and the primitive's parameters, and gives the result."""


class Site(NamedTuple):
    """One operation: the shape and the type of each operand, and of the first result.

    `size` gives the value of a size, which may be symbolic, as one int64 in an array.
    """

    graph: Graph
    size: Callable[[Any], Any]
    inputs: list[Any]
    output: Any

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """As `Graph.op`. An input may also be a list of sizes or axes."""
        values = (self._vector(one) if isinstance(one, list | tuple) else one for one in inputs)
        return self.graph.op(kind, *values, **attributes)

    def reshaped(self, x: Any, shape: Sequence[Any]) -> str:
        """A constant shape, with -1 for the one free size, lets a runtime plan ahead."""
        if sum(not isinstance(size, int) for size in shape) == 1 and 0 not in shape:
            return self.op("Reshape", x, [size if isinstance(size, int) else -1 for size in shape])
        return self.op("Reshape", x, shape, allowzero=1)

    def transposed(self, x: Any, order: Sequence[int]) -> Any:
        if list(order) == sorted(order):
            return x
        return self.op("Transpose", x, perm=order) if isinstance(x, str) else x.transpose(order)

    def counted(self, x: Any) -> Any:
        """Booleans as numbers, since few of onnxruntime's operators take them."""
        return self.graph.cast(x, np.int32) if self.inputs[-1].dtype == bool else x

    def typed(self, x: str) -> str:
        return self.graph.cast(x, self.output.dtype)

    def _vector(self, sizes: Sequence[Any]) -> Any:
        if all(isinstance(size, int | np.integer) for size in sizes):
            return np.array(sizes, np.int64)
        return self.graph.op("Concat", *map(self.size, sizes), axis=0)


def _plain(kind: str) -> Rule:
    return lambda at, *operands, **_: at.op(kind, *operands)


def _logical(kind: str) -> Rule:
    return lambda at, *operands: at.op(kind if at.output.dtype == bool else f"Bitwise{kind}", *operands)


def _comparison(kind: str) -> Rule:
    return lambda at, x, y: at.op(kind, at.counted(x), at.counted(y))


def _reduction(kind: str) -> Rule:
    def rule(at: Site, x: Any, axes: Sequence[int], **_: Any) -> str:
        result = at.op(kind, at.counted(x), axes, keepdims=0, noop_with_empty_axes=int(not axes))
        return at.typed(result) if at.output.dtype == bool else result

    return rule


def _place_of(kind: str) -> Rule:
    return lambda at, x, axes, **_: at.typed(at.op(kind, at.counted(x), axis=axes[0], keepdims=0))


def _max(at: Site, x: Any, y: Any) -> str:
    """A runtime joins a ReLU to the convolution before it."""
    is_relu = isinstance(y, np.ndarray) and y.shape == () and y.dtype == np.float32 and y == 0
    return at.op("Relu", x) if is_relu else at.op("Max", x, y)


def _round(at: Site, x: Any, rounding_method: int) -> str:
    if not rounding_method:
        raise unknown("rounding away from zero")
    return at.op("Round", x)


def _select(at: Site, which: Any, *cases: Any) -> str:
    result = at.counted(cases[0])
    for number, case in enumerate(cases[1:], 1):
        kind = at.inputs[0].dtype
        chosen = which if kind == np.bool_ else at.op("Equal", which, kind.type(number))
        result = at.op("Where", chosen, at.counted(case), result)
    return at.typed(result) if at.output.dtype == bool else result


def _broadcast(at: Site, x: Any, shape: Sequence[Any], broadcast_dimensions: Sequence[int], **_: Any) -> str:
    if added := [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]:
        x = at.op("Unsqueeze", x, added)
    own = dict(zip(broadcast_dimensions, at.inputs[0].shape, strict=True))
    copies = [1 if own.get(axis) == size else size for axis, size in enumerate(shape)]
    return x if all(size == 1 for size in copies) else at.op("Expand", x, copies)


def _reshape(at: Site, x: Any, dimensions: Sequence[int] | None = None, **_: Any) -> str:
    return at.reshaped(at.transposed(x, dimensions or ()), at.output.shape)


def _slice(at: Site, x: Any, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    ends = zip(start_indices, limit_indices, strides or [1] * at.output.ndim, at.inputs[0].shape, strict=True)
    cuts = [(*cut, axis) for axis, (*cut, size) in enumerate(ends) if cut != [0, size, 1]]
    if not cuts:
        return x
    starts, limits, steps, axes = zip(*cuts, strict=True)
    return at.op("Slice", x, starts, limits, axes, steps)


def _reverse(at: Site, x: Any, dimensions: Sequence[int]) -> str:
    back, first = [-1] * len(dimensions), [np.iinfo(np.int64).min] * len(dimensions)
    return at.op("Slice", x, back, first, dimensions, back)


def _pad(at: Site, x: Any, value: Any, padding_config: Sequence[tuple[Any, Any, Any]]) -> str:
    before, after, between = zip(*padding_config, strict=True)
    if any(between):
        raise unknown("padding between elements")
    return at.op("Pad", x, before + after, value)


def _iota(at: Site, shape: Sequence[Any], dimension: int, **_: Any) -> str:
    numbers = at.typed(at.op("Range", np.int64(0), at.op("Squeeze", [shape[dimension]]), np.int64(1)))
    return at.op("Expand", at.reshaped(numbers, [-1] + [1] * (len(shape) - dimension - 1)), shape)


def _sort(at: Site, keys: Any, *others: Any, dimension: int, num_keys: int, **_: Any) -> list[str]:
    if num_keys > 1:
        raise unknown("sorting by several keys")
    count = at.size(at.output.shape[dimension])
    found, order = at.graph.ops(2, "TopK", keys, count, axis=dimension, largest=0)
    return [found, *(at.op("GatherElements", other, order, axis=dimension) for other in others)]


def _convolve(at: Site, x: Any, kernel: Any, dimension_numbers: Any, padding: Any, **params: Any) -> str:
    if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1:
        raise unknown("a transposed convolution")
    before, after = zip(*padding, strict=True)
    if min(before + after) < 0:  # ONNX pads, and never cuts
        cuts = np.zeros((2, at.output.ndim), int)
        cuts[:, dimension_numbers.lhs_spec[2:]] = np.minimum([before, after], 0)
        x = at.op("Pad", x, cuts.ravel().tolist())
    result = at.op(
        "Conv",
        at.transposed(x, dimension_numbers.lhs_spec),
        at.transposed(kernel, dimension_numbers.rhs_spec),
        strides=params["window_strides"],
        pads=[max(size, 0) for size in before + after],
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return at.transposed(result, np.argsort(dimension_numbers.out_spec).tolist())


def _max_pool(
    at: Site, x: Any, window_dimensions: Any, window_strides: Any, padding: Any, **rest: Any
) -> str:
    ends = {*window_dimensions[:: len(padding) - 1], *window_strides[:: len(padding) - 1]}
    if ends.union(*rest.values()) != {1}:
        raise unknown("pooling that is dilated, or whose channels are not last")
    last, (before, after) = len(padding) - 1, zip(*padding[1:-1], strict=True)
    maps = at.transposed(x, [0, last, *range(1, last)])
    window = {"kernel_shape": window_dimensions[1:-1], "strides": window_strides[1:-1]}
    return at.transposed(at.op("MaxPool", maps, pads=before + after, **window), [0, *range(2, last + 1), 1])


def unknown(what: str) -> InputError:
    return InputError(
        f"The model uses {what}, which morf-jax cannot write as ONNX. Export it to a file that ends in .jax."
    )


_SAME = ("abs", "add", "atan", "ceil", "cos", "div", "erf", "exp", "floor", "log", "min", "mul", "neg", "pow")
RULES: dict[str, Rule] = {
    **{name: _plain(name.title()) for name in (*_SAME, "sign", "sin", "sqrt", "sub", "tanh")},
    **{name: _logical(name.title()) for name in ("and", "not", "or", "xor")},
    **{name: lambda at, x, **_: x for name in ("copy", "stop_gradient")},
    "max": _max,
    "rem": lambda at, x, y: at.op("Mod", x, y, fmod=1),
    "round": _round,
    "eq": _comparison("Equal"),
    "ne": lambda at, x, y: at.op("Not", RULES["eq"](at, x, y)),
    "lt": _comparison("Less"),
    "le": _comparison("LessOrEqual"),
    "gt": _comparison("Greater"),
    "ge": _comparison("GreaterOrEqual"),
    "select_n": _select,
    "convert_element_type": lambda at, x, **_: x if at.inputs[0].dtype == at.output.dtype else at.typed(x),
    "reduce_sum": _reduction("ReduceSum"),
    "reduce_prod": _reduction("ReduceProd"),
    **dict.fromkeys(("reduce_max", "reduce_or"), _reduction("ReduceMax")),
    **dict.fromkeys(("reduce_min", "reduce_and"), _reduction("ReduceMin")),
    "argmax": _place_of("ArgMax"),
    "argmin": _place_of("ArgMin"),
    "cumsum": lambda at, x, axis, reverse: at.op("CumSum", x, np.int64(axis), reverse=int(reverse)),
    "sort": _sort,
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": lambda at, x, dimensions: at.op("Squeeze", x, dimensions),
    "transpose": lambda at, x, permutation: at.transposed(x, permutation),
    "slice": _slice,
    "rev": _reverse,
    "pad": _pad,
    "concatenate": lambda at, *parts, dimension: at.op("Concat", *parts, axis=dimension),
    "tile": lambda at, x, reps: at.op("Tile", x, reps),
    "iota": _iota,
    "dim_as_value": lambda at, dim: at.typed(at.op("Squeeze", [dim])),
    "conv_general_dilated": _convolve,
    "reduce_window_max": _max_pool,
    "onnx": lambda at, *operands, kind, **_: at.op(kind, *operands),
}
