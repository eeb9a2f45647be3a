"""Grouped feature selection (GFS): a random forest drawn from the features' ranks."""

import functools

import chex
import jax
import jax.numpy as jnp


@functools.partial(jax.jit, static_argnames=("num_trees", "num_splits"))
def grouped_feature_selection(
    key: jax.Array, features: jax.Array, num_trees: int, num_splits: int | None = None
) -> jax.Array:
    """Sorts each sample's features, cuts them into `S` groups, and deals group `s` to the trees' node `s`.

    The whole batch shares one draw. Gradients flow through the values.

    Args:
        key: a PRNG key; give every device the same one.
        features: `(batch, T·S)`. Each is used exactly once.
        num_trees: `T`.
        num_splits: if given, `S`. There may then be any number of features, and each tree draws from each
            group with replacement, as in the conference version of MORF.

    Returns:
        `(batch, T, S)`, for `forest_loss`.

    >>> dealt = grouped_feature_selection(jax.random.key(0), jnp.array([[1.0, 4.0, 2.0, 3.0]]), num_trees=2)
    >>> jnp.sort(dealt[0], axis=0).tolist()
    [[3.0, 1.0], [4.0, 2.0]]
    """
    chex.assert_rank(features, 2)
    count = features.shape[1]
    if num_splits is None:
        if count % num_trees:
            raise ValueError(f"{count} features cannot be dealt evenly to {num_trees} trees.")
        groups = jnp.arange(count).reshape(-1, num_trees).T
        ranks = jax.random.permutation(key, groups, axis=0, independent=True)
    else:
        if count < num_splits:
            raise ValueError(f"{count} features cannot be cut into {num_splits} groups.")
        edges = jnp.arange(num_splits + 1) * count // num_splits
        ranks = jax.random.randint(key, (num_trees, num_splits), edges[:-1], edges[1:])
    # Places are sorted, and not values, so the gradient is one scatter. Without repeats it needs no atomics.
    places = jnp.argsort(jax.lax.stop_gradient(features), axis=1)[:, count - 1 - ranks]
    rows = jnp.arange(len(features))[:, None, None]
    return features.at[rows, places].get(unique_indices=num_splits is None, mode="promise_in_bounds")
