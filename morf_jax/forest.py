"""The differentiable ordinal forest: soft routing, ordered leaves, and their update."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp

from ordinal_jax.labels import cumulative_code, exceedance

LEAF_FLOOR = 1e-6


class Forest(NamedTuple):
    """`T` trees, each with `S` split nodes in breadth-first order and `S + 1` leaves.

    Attributes:
        nodes: the feature that each split node reads, integers of shape `(T, S)`.
        leaves: each leaf's distribution over the classes, of shape `(T, S + 1, C)`.
    """

    nodes: jax.Array
    leaves: jax.Array


def init_forest(
    key: jax.Array, num_classes: int, num_trees: int = 4, depth: int = 3, num_features: int | None = None
) -> Forest:
    """Deals features to the split nodes without replacement, and spreads the leaves over the grades.

    Args:
        key: a PRNG key.
        num_classes: `C`, two or more.
        num_trees: `T`.
        depth: the levels of a tree, the leaves' included, so `S = 2**(depth - 1) - 1`.
        num_features: the backbone's outputs; by default `T·S`, as grouped feature selection needs.

    >>> init_forest(jax.random.key(0), num_classes=3).leaves.shape
    (4, 4, 3)
    """
    if num_classes < 2 or num_trees < 1 or depth < 2:
        raise ValueError("A forest needs num_classes >= 2, num_trees >= 1 and depth >= 2.")
    num_leaves = 2 ** (depth - 1)
    num_nodes = num_trees * (num_leaves - 1)
    num_features = num_nodes if num_features is None else num_features
    if num_features < num_nodes:
        raise ValueError(f"{num_nodes} split nodes need num_features >= {num_nodes}, not {num_features}.")
    node_key, leaf_key = jax.random.split(key)
    nodes = jax.random.permutation(node_key, num_features)[:num_nodes].reshape(num_trees, -1)
    # Equal leaves would give the backbone no gradient.
    distance = jnp.abs(jnp.linspace(0, 1, num_leaves)[:, None] - jnp.linspace(0, 1, num_classes))
    jitter = 0.1 * jax.random.normal(leaf_key, (num_trees, num_leaves, num_classes))
    return Forest(nodes, jax.nn.softmax(jitter - 4 * distance))


def anchor_leaves(forest: Forest, share: float) -> Forest:
    """Gives each leaf a class, in order, and raises its probability of that class to at least `share`.

    Free leaves can lose a rare class: two classes settle in one leaf, and nothing then parts them. With as
    many leaves as classes, or more, every class gets a leaf. The other classes keep their proportions.

    >>> forest = Forest(jnp.array([[0]]), jnp.array([[[0.875, 0.125], [0.5, 0.5]]]))
    >>> anchor_leaves(forest, 0.75).leaves.tolist()
    [[[0.875, 0.125], [0.25, 0.75]]]
    """
    _, num_leaves, num_classes = forest.leaves.shape
    if num_leaves < num_classes:
        raise ValueError(f"{num_leaves} leaves cannot hold {num_classes} classes. Use a deeper tree.")
    own = jnp.rint(jnp.linspace(0, num_classes - 1, num_leaves))[:, None] == jnp.arange(num_classes)
    others = jnp.where(own, 0, forest.leaves).sum(-1, keepdims=True)
    raised = jnp.where(own, share, forest.leaves * (1 - share) / jnp.maximum(others, 1 - share))
    return forest._replace(leaves=jnp.where(others > 1 - share, raised, forest.leaves))


def forest_routing(forest: Forest, features: jax.Array) -> jax.Array:
    """The probability `μ` of reaching each leaf, `(batch, T, S + 1)`. A node sends `σ(feature)` left.

    Args:
        forest: the forest.
        features: `(batch, num_features)`, which the forest's nodes read, or `(batch, T, S)`, already
            dealt to the nodes by `grouped_feature_selection`. The same holds for every function here.

    >>> forest = init_forest(jax.random.key(0), num_classes=3, num_trees=1)
    >>> forest_routing(forest, jnp.zeros((1, 3))).tolist()
    [[[0.25, 0.25, 0.25, 0.25]]]
    """
    features = jnp.asarray(features)
    if features.ndim == 2:
        # A feature that does not exist reads as NaN, where plain indexing would quietly take the last one.
        features = jnp.take(features, forest.nodes, axis=1, mode="fill")
    chex.assert_shape(features, (None, *forest.nodes.shape))
    log_reach = jnp.zeros_like(features[..., :1])
    while (width := log_reach.shape[-1]) <= features.shape[-1]:
        level = features[..., width - 1 : 2 * width - 1, None]
        turns = jax.nn.log_sigmoid(level * jnp.array([1, -1], features.dtype))
        log_reach = (log_reach[..., None] + turns).reshape(*features.shape[:2], 2 * width)
    return jnp.exp(log_reach)


def _tree_probabilities(leaves: jax.Array, routing: jax.Array) -> jax.Array:
    return jnp.sum(routing[..., None] * leaves, axis=-2)


def _log_likelihoods(leaves: jax.Array, routing: jax.Array, labels: jax.Array) -> jax.Array:
    """`d_k log g_k + (1 - d_k) log(1 - g_k)`, with each side summed from its own end: `(batch, T, C - 1)`."""
    of_leaves = _sides(leaves)  # first, since no gradient of the backbone then passes a cumulative sum
    if jnp.ndim(labels) == 1:
        chex.assert_shape(labels, (len(routing),))
        code = cumulative_code(labels, leaves.shape[-1])[:, None, None]
        return jnp.log(_tree_probabilities(jnp.where(code, *of_leaves), routing))
    chex.assert_shape(labels, (len(routing), leaves.shape[-1]))
    above, below = (
        share * jnp.log(jnp.where(share > 0, _tree_probabilities(side, routing), 1))
        for share, side in zip(_sides(jnp.asarray(labels)[:, None]), of_leaves, strict=True)
    )
    return above + below


def _sides(probabilities: jax.Array) -> tuple[jax.Array, jax.Array]:
    """`P(y > k)` and `P(y ≤ k)`."""
    return exceedance(probabilities), jnp.cumsum(probabilities[..., :-1], axis=-1)


def forest_loss(forest: Forest, features: jax.Array, labels: jax.Array) -> jax.Array:
    """Each tree's loss on each sample, `(batch, T)`.

    `R = -Σ_k [d_k log g_k + (1 - d_k) log(1 - g_k)]`, where `d_k = 1[label > k]` and `g_k` is the tree's
    `P(y > k)`. After Lei, Zhu, Zhang and Shan, "Meta Ordinal Regression Forest", 2022.

    `labels` are classes, `(batch,)`, or the share of readers who gave each class, `(batch, C)`. Then `d_k` is
    the share above `k`, and `R` is the mean of the readers' losses.

    >>> forest = Forest(jnp.array([[0]]), jnp.array([[[0.9, 0.1], [0.1, 0.9]]]))
    >>> round(forest_loss(forest, jnp.zeros((1, 1)), jnp.array([1])).item(), 4)  # log 2
    0.6931
    """
    return -_log_likelihoods(forest.leaves, forest_routing(forest, features), labels).sum(-1)


def forest_probabilities(forest: Forest, features: jax.Array) -> jax.Array:
    """The trees' mean distribution over the classes, `(batch, C)`. The forest predicts its median."""
    return _tree_probabilities(forest.leaves, forest_routing(forest, features)).mean(1)


def tree_votes(forest: Forest, features: jax.Array) -> jax.Array:
    """Each tree's expected class, `(batch, T)`. Their variance is the paper's tree variance."""
    return exceedance(_tree_probabilities(forest.leaves, forest_routing(forest, features))).sum(-1)


def update_leaves(
    forest: Forest,
    routing: jax.Array,
    labels: jax.Array,
    weights: jax.Array | None = None,
    iterations: int = 20,
    axis_name: str | None = None,
    anchor: float = 0.0,
) -> Forest:
    """Refits the leaves to a fixed routing by EM, which cannot raise the summed `forest_loss`.

    `q_lc ∝ q_lc Σ_i μ_il Σ_k [d_ik 1[c > k] / g_ik + (1 - d_ik) 1[c ≤ k] / (1 - g_ik)]`

    Args:
        forest: the forest.
        routing: `forest_routing` of an epoch's samples, `(samples, T, S + 1)`.
        labels: classes, `(samples,)`, or readers' shares, `(samples, C)`, as in `forest_loss`.
        weights: a factor on each sample's loss, `(samples,)`.
        iterations: the number of EM steps.
        axis_name: the `pmap` axis over which the samples are spread, if any.
        anchor: above 0, the `share` of `anchor_leaves` that the leaves have and keep. Each step is then the
            best one under that bound.
    """
    chex.assert_shape(routing, (len(labels), *forest.leaves.shape[:2]))
    factors = 1 if weights is None else weights[:, None, None]

    def total_loss(leaves: jax.Array) -> jax.Array:
        return -jnp.sum(factors * _log_likelihoods(leaves, routing, labels))

    def iterate(_: int, leaves: jax.Array) -> jax.Array:
        counts = -leaves * jax.grad(total_loss)(leaves)  # the sum in the formula is minus this gradient
        if axis_name is not None:
            counts = jax.lax.psum(counts, axis_name)
        mass = counts.sum(-1, keepdims=True)
        leaves = jnp.where(mass > 0, counts / jnp.where(mass > 0, mass, 1), leaves)
        return floor_leaves(
            anchor_leaves(forest._replace(leaves=leaves), anchor).leaves if anchor else leaves
        )

    return forest._replace(leaves=jax.lax.fori_loop(0, iterations, iterate, forest.leaves))


def floor_leaves(leaves: jax.Array) -> jax.Array:
    """Keeps every class possible, so that no loss is infinite."""
    leaves = jnp.maximum(leaves, LEAF_FLOOR)
    return leaves / leaves.sum(-1, keepdims=True)
