"""Your own Linen model under MORF's whole step: GFS, the meta update and the weighted update."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import morf_jax
from ordinal_jax import Batch

# Points are graded by their distance from the origin.
data_key, model_key, forest_key, tww_key, step_key = jax.random.split(jax.random.key(0), 5)
points = jax.random.normal(data_key, (1536, 2))
labels = jnp.digitize(jnp.linalg.norm(points, axis=1), jnp.array([0.9, 1.5]))
batches = Batch(points[:1024].reshape(32, 32, 2), labels[:1024].reshape(32, 32))

forest = morf_jax.init_forest(forest_key, num_classes=3, num_trees=4, depth=3)
model = nn.Sequential([nn.Dense(32), nn.relu, nn.Dense(forest.nodes.size)])
optimizer = optax.adam(1e-2)
state = morf_jax.init_train_state(tww_key, model.init(model_key, points), forest, optimizer)


def apply(params, model_state, inputs, key):
    return model.apply(params, inputs), model_state


step = morf_jax.make_train_step(apply, optimizer, inner_lr=1e-2)


@jax.jit
def run_epoch(state, key):
    keys = jax.random.split(key, len(batches.labels))
    state, info = jax.lax.scan(lambda state, item: step(state, *item), state, (batches, keys))
    forest = morf_jax.update_leaves(state.forest, jnp.concatenate(info.routing), batches.labels.ravel())
    return state._replace(forest=forest)


for key in jax.random.split(step_key, 10):
    state = run_epoch(state, key)

probabilities = morf_jax.forest_probabilities(state.forest, model.apply(state.params, points[1024:]))
accuracy = jnp.mean(probabilities.argmax(1) == labels[1024:])
print(f"held-out accuracy {accuracy:.3f}")
