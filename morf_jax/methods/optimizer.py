"""The image methods' optimiser, and the course of its rate."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax

from morf_jax.options import ImageOptions
from ordinal_jax.training import pacing

_HEAD_ALONE = 0.1
"""The share of a fine-tuning in which only the head moves."""
_LONGEST_GRADIENT = 1.0


def make_optimizer(
    options: ImageOptions, steps: int, frozen: tuple[str, ...] = (), shares: Mapping[str, float] | None = None
) -> tuple[optax.GradientTransformation, optax.Schedule]:
    """For epochs of so many steps. The schedule maps the count of steps to the meta step's inner rate.

    The layers named in `frozen` do not move, not even by decay. With `shares` it fine-tunes: the layers named
    there wait for the head and then get their share of the rate, and gradients are clipped.
    """
    steps = pacing.EPOCH if options.paced else steps
    schedule = _schedule(options, steps)
    scale_by = pacing.scale_by_place if options.paced else optax.scale_by_learning_rate
    scale = scale_by(schedule)
    if shares:
        wait = _HEAD_ALONE * options.epochs * steps

        def late(step: Any) -> Any:
            return jnp.where(step < wait, 0, schedule(jnp.maximum(step - wait, 0) / (1 - _HEAD_ALONE)))

        body = among(*shares)
        scale = optax.chain(
            optax.masked(optax.chain(scale_by(late), _scale_layers(shares)), body),
            optax.masked(scale, lambda params: jax.tree.map(lambda chosen: not chosen, body(params))),
        )
    if options.optimizer == "adamw":
        decay = optax.add_decayed_weights(options.weight_decay, _kernels)
        optimizer = optax.chain(optax.scale_by_adam(), decay, scale)
    else:  # nested as `optax.adam` is, since checkpoints name each array by its path
        decay = optax.add_decayed_weights(options.weight_decay)
        optimizer = optax.chain(decay, optax.chain(optax.scale_by_adam(), scale))
    if frozen:
        optimizer = optax.chain(optimizer, optax.masked(optax.set_to_zero(), among(*frozen)))
    if shares:
        optimizer = optax.chain(optax.clip_by_global_norm(_LONGEST_GRADIENT), optimizer)
    assert options.learning_rate is not None
    # Under a pace the count says nothing of the rate, so the meta step takes the mean of a cosine's.
    return optimizer, optax.constant_schedule(options.learning_rate / 2) if options.paced else schedule


def among(*layers: str) -> Callable[[Any], Any]:
    """An optax mask of the arrays in these layers."""
    keys = set(map(jax.tree_util.DictKey, layers))
    return lambda params: jax.tree.map_with_path(lambda path, _: not keys.isdisjoint(path), params)


def _scale_layers(shares: Mapping[str, float]) -> optax.GradientTransformation:
    def scaled(path: Any, update: jax.Array) -> jax.Array:
        return update * next(shares[part.key] for part in path if part.key in shares)

    return optax.stateless(lambda updates, _: jax.tree.map_with_path(scaled, updates))


def _kernels(params: Any) -> Any:
    return jax.tree.map(lambda array: array.ndim > 1, params)


def _schedule(options: ImageOptions, steps: int) -> optax.Schedule:
    rate, total = options.learning_rate, options.epochs * steps
    assert rate is not None
    if options.schedule == "cosine":
        return optax.warmup_cosine_decay_schedule(rate / 10, rate, total // 20, total)
    if options.schedule == "one_cycle":
        return optax.warmup_cosine_decay_schedule(rate / 25, rate, total // 4, total)
    drops = {round(0.8 * options.epochs) * steps: 0.1} if options.schedule == "step" else {}
    return optax.piecewise_constant_schedule(rate, drops)
