"""DMTOR inside your own JAX code: our network and step, under your optimiser and your `lax.scan`."""

import jax
import jax.numpy as jnp
import optax

from mtor_jax import DmtorNetwork, DmtorState, make_dmtor_step, threshold_class
from ordinal_jax import Batch

# Two tasks grade their rows by the distance from the origin, in opposite directions.
keys = jax.random.split(jax.random.key(0), 4)
features, tasks = jax.random.normal(keys[0], (2000, 2)), jax.random.randint(keys[1], (2000,), 0, 2)
rings = jnp.digitize(jnp.linalg.norm(features, axis=1), jnp.array([0.9, 1.5]))
labels = jnp.where(tasks == 0, rings, 2 - rings)

network = DmtorNetwork(num_tasks=2, num_classes=3, shared_layers=(32,), task_layers=(16,))
optimizer = optax.adam(1e-2)
params = jax.jit(network.init)(keys[2], features, tasks)
step = make_dmtor_step(network, optimizer, loss="all")

rows = jax.random.randint(keys[3], (400, 64), 0, 1500)  # 400 batches from the first 1,500 rows
batches = Batch(inputs=(features[rows], tasks[rows]), labels=labels[rows])
state, losses = jax.lax.scan(step, DmtorState(params, optimizer.init(params)), batches)

scores, thresholds = jax.jit(network.apply)(state.params, features[1500:], tasks[1500:])
accuracy = jnp.mean(threshold_class(scores, thresholds) == labels[1500:])
print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f}, held-out accuracy {accuracy:.3f}")
