"""A step's forward pass, from which its gradient and its look-ahead both start.

The gradient of a kernel is `XᵀG`: its layer's patches `X`, a row for each pixel, times the gradient `G` of
the layer's outputs. A deep layer has far fewer pixels than weights. Its moved kernel is then never formed,
since `X̂ (θ - XᵀG) = X̂θ - (X̂Xᵀ) G`. Nor is that kernel's own gradient, and the result is still exact.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state

from morf_jax.backbones.layers import Conv
from morf_jax.kernels.convolution import multiply
from morf_jax.kernels.window import Window
from morf_jax.meta import weighted_gradient
from ordinal_jax.training.devices import device_mean

_WORTHWHILE = 0.4
"""The most multiplications that the factors may take, as a share of those with the moved kernel."""

_Path = tuple[str, ...]


class ForwardPass(NamedTuple):
    """`losses` and `aux` are what `tree_losses(θ)` returned.

    Attributes:
        gradient: maps weights `(batch, T)` to the gradient of `mean(weights · losses)` over all devices.
        ahead: `(function, weights) -> function(θ - gradient(weights))`. The function must run the same
            layers as `tree_losses` did.
    """

    losses: jax.Array
    aux: Any
    gradient: Callable[[jax.Array], Any]
    ahead: Callable[[Callable[[Any], Any], jax.Array], Any]


def forward_pass(tree_losses: Callable[[Any], Any], params: Any, axis_name: str | None) -> ForwardPass:
    """Any model will do. Only our own `Conv` is factored, where it is called once, and in no loop."""
    leaves, structure = jax.tree.flatten(params)
    devices = jax.lax.axis_size(axis_name) if axis_name else 1
    thin: dict[_Path, int] = {}  # the place of each one's kernel among the leaves
    uses: Counter = Counter()

    def probed(variables: tuple[Any, dict[int, jax.Array]]) -> tuple[jax.Array, Any]:
        """Zeros are added to the outputs of a thin layer, and their gradient is its `G`."""
        params, zeros = variables
        places = {id(leaf): place for place, leaf in enumerate(jax.tree.leaves(params))}
        here, inputs = get_opaque_trace_state(), {}

        def probe(conv: Conv, x: jax.Array, y: jax.Array) -> jax.Array:
            place = places.get(id(conv.get_variable("params", "kernel")))
            uses.update([conv.path, place])
            if place is None or get_opaque_trace_state() != here or not _is_thin(conv, x, y, devices):
                return y
            thin[conv.path], inputs[conv.path] = place, x
            return y + _first(zeros[place], y)

        with _after_each_convolution(probe):
            losses, aux = tree_losses(params)
        return losses, (aux, inputs)

    zeros = {place: jnp.zeros_like(leaf) for place, leaf in enumerate(leaves) if jnp.ndim(leaf) > 3}
    losses, (aux, inputs), pullback = weighted_gradient(probed, (params, zeros), True, None)
    thin = {path: place for path, place in thin.items() if uses[path] == uses[place] == 1}

    def ahead(function: Callable[[Any], Any], weights: jax.Array) -> Any:
        changes, of_zeros = pullback(-weights)

        def move(conv: Conv, x: jax.Array, y: jax.Array) -> jax.Array:
            if conv.path not in thin:
                return y
            factors = inputs[conv.path], _first(of_zeros[thin[conv.path]], y) / devices
            before, change = jax.lax.all_gather(factors, axis_name, tiled=True) if devices > 1 else factors
            return y + _by_factors(x, before, change, conv.windows(x), conv.dtype)

        formed = {i: change for i, change in enumerate(jax.tree.leaves(changes)) if i not in thin.values()}
        formed = device_mean(formed, axis_name)
        moved = [leaf + formed[i] if i in formed else leaf for i, leaf in enumerate(leaves)]
        with _after_each_convolution(move):
            return function(jax.tree.unflatten(structure, moved))

    return ForwardPass(losses, aux, lambda weights: device_mean(pullback(weights)[0], axis_name), ahead)


def _after_each_convolution(change: Callable[[Conv, jax.Array, jax.Array], jax.Array]) -> Any:
    def interceptor(call: Any, arguments: Any, keywords: Any, context: Any) -> Any:
        result = call(*arguments, **keywords)
        convolves = isinstance(context.module, Conv) and context.method_name == "__call__"
        return change(context.module, arguments[0], result) if convolves else result

    return nn.intercept_methods(interceptor)


def _is_thin(conv: Conv, x: jax.Array, y: jax.Array, devices: int) -> bool:
    """The factors take five products, in place of three with the kernel."""
    (pixels, channels), (outputs, features) = ((math.prod(a.shape[:-1]), a.shape[-1]) for a in (x, y))
    patch = channels * math.prod(window.taps for window in conv.windows(x))
    by_factors = devices * (2 * pixels**2 * channels + 3 * outputs**2 * features)
    return by_factors <= _WORTHWHILE * 3 * outputs * patch * features


def _first(array: jax.Array, outputs: jax.Array) -> jax.Array:
    """A thin layer's outputs are fewer than its weights, so an array like its kernel has room for them."""
    return array.reshape(-1)[: outputs.size].reshape(outputs.shape).astype(outputs.dtype)


def _by_factors(
    x: jax.Array, before: jax.Array, change: jax.Array, windows: Sequence[Window], dtype: Any
) -> jax.Array:
    """Convolves `x` with the kernel gradient of a layer that took `before`, and whose `G` is `change`.

    The product of two patches is the sum, over the taps, of the products of the two pixels under each.
    """
    before, change = (jnp.moveaxis(array, 0, -2) for array in (before, change))  # a long axis comes last
    pairs = multiply(x, before.reshape(-1, x.shape[-1]).T, dtype).reshape(*x.shape[:-1], *before.shape[:-1])
    for axis, window in enumerate(windows, 1):
        both = [place in (axis, axis + len(windows)) for place in range(pairs.ndim)]
        edges = [(*window.padding, 0) if slides else (0, 0, 0) for slides in both]
        padded, span = jax.lax.pad(pairs, pairs.dtype.type(0), edges), (window.outputs - 1) * window.stride
        terms = [
            padded[*(slice(tap, tap + span + 1, window.stride) if slides else slice(None) for slides in both)]
            for tap in range(window.taps)
        ]
        pairs = sum(terms[1:], terms[0])
    return multiply(jax.lax.collapse(pairs, x.ndim - 1), change.reshape(-1, change.shape[-1]), dtype)
