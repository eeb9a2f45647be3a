"""Your own NNX model, optimisers and step, with MORF's parts alone."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

import morf_jax

# Points are graded by their distance from the origin.
rngs = nnx.Rngs(0)
points = jax.random.normal(rngs(), (1536, 2))
labels = jnp.digitize(jnp.linalg.norm(points, axis=1), jnp.array([0.9, 1.5]))

forest = morf_jax.init_forest(rngs(), num_classes=3, num_trees=4, depth=3)
tww = morf_jax.init_tww(rngs(), num_trees=4)
model = nnx.Sequential(nnx.Linear(2, 32, rngs=rngs), nnx.relu, nnx.Linear(32, forest.nodes.size, rngs=rngs))
optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)
tww_optimizer = optax.adam(1e-3, eps=1e-16)  # the meta gradient is tiny
tww_state = tww_optimizer.init(tww)


@nnx.jit
def step(model, optimizer, tww, tww_state, forest, inputs, labels, key):
    graph, params = nnx.split(model)

    def tree_losses(params):
        features = nnx.merge(graph, params)(inputs)
        return morf_jax.forest_loss(forest, features, labels), morf_jax.forest_routing(forest, features)

    def meta_loss(params):
        dealt = morf_jax.grouped_feature_selection(key, nnx.merge(graph, params)(inputs), num_trees=4)
        return morf_jax.forest_loss(forest, dealt, labels).mean()

    result = morf_jax.meta_gradient(tree_losses, meta_loss, params, tww, inner_lr=1e-2, has_aux=True)
    updates, tww_state = tww_optimizer.update(result.tww_grad, tww_state)
    tww = optax.apply_updates(tww, updates)
    optimizer.update(model, result.params_grad(morf_jax.tree_weights(tww, result.losses)))
    return tww, tww_state, result.aux


for _ in range(10):
    routings = []
    for batch in zip(points[:1024].reshape(32, 32, 2), labels[:1024].reshape(32, 32), strict=True):
        tww, tww_state, routing = step(model, optimizer, tww, tww_state, forest, *batch, rngs())
        routings.append(routing)
    forest = morf_jax.update_leaves(forest, jnp.concatenate(routings), labels[:1024])

probabilities = morf_jax.forest_probabilities(forest, model(points[1024:]))
accuracy = jnp.mean(probabilities.argmax(1) == labels[1024:])
print(f"held-out accuracy {accuracy:.3f}")
