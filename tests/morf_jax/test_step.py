import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import morf_jax
from morf_jax import MetaUpdate, meta_every, tww_update
from morf_jax.methods.start import run_once
from ordinal_jax import Batch

KEY, RATE = jax.random.key(0), 0.1


class Net(nn.Module):
    outputs: int
    axis_name: str | None = None

    @nn.compact
    def __call__(self, x):
        norm = nn.BatchNorm(
            False, axis_name=self.axis_name, param_dtype=x.dtype, force_float32_reductions=False
        )
        hidden = nn.tanh(norm(nn.Dense(5, use_bias=False, param_dtype=x.dtype)(x)))
        return nn.Dense(self.outputs, param_dtype=x.dtype)(hidden)


def start(outputs=6, axis_name=None, inner_lr=RATE, **options):
    random, net, optimizer = np.random.default_rng(0), Net(outputs, axis_name), optax.sgd(RATE)
    batch = jax.device_put(Batch(random.normal(size=(8, 4)), np.arange(8) % 3, random.random(8)))
    like = jax.eval_shape(net.init, KEY, batch.inputs)
    variables = jax.tree.map(lambda array: random.uniform(-1, 1, array.shape), like)

    def apply(params, stats, inputs, _):
        features, new = net.apply({"params": params, "batch_stats": stats}, inputs, mutable="batch_stats")
        return features, new["batch_stats"]

    def first_state(params, stats):
        forest = morf_jax.init_forest(KEY, 3, num_trees=2, num_features=outputs)
        return morf_jax.init_train_state(KEY, params, forest, optimizer, stats, meta=options.get("meta"))

    state = run_once(first_state)(variables["params"], variables["batch_stats"])
    step = morf_jax.make_train_step(apply, optimizer, inner_lr, axis_name=axis_name, **options)
    return step, state, batch, apply


@pytest.mark.parametrize(
    "options",
    [
        {"outputs": 11, "meta": meta_every(2, tww_update(centred=True))},
        {"inner_lr": None, "gfs": 0.5, "leaf_lr": 0.1},
    ],
    ids=["meta", "plain"],
)
def test_two_devices_equal_one(options, float64):
    step, one, batch, _ = start(**options)
    step, two = jax.jit(step), one
    parallel = jax.pmap(start(axis_name="d", **options)[0], "d", in_axes=(None, 0, None), out_axes=(None, 0))
    for key in jax.random.split(KEY, 3):
        one, info = step(one, batch, key)
        two, infos = parallel(two, jax.tree.map(lambda a: a.reshape(2, 4, *a.shape[1:]), batch), key)
    chex.assert_trees_all_close(*jax.device_get((one, two)), rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose(infos.meta_loss, info.meta_loss)


def test_the_backbone_learns_on_the_fixed_forest_with_the_new_weights(float64):
    step, state, batch, apply = start(meta=tww_update(0.05))
    new, info = jax.jit(step)(state, batch, KEY)

    def loss(params):
        features, stats = apply(params, state.model_state, batch.inputs, None)
        plain = morf_jax.forest_loss(state.forest, features, batch.labels)
        losses = batch.weights[:, None] * plain
        return (morf_jax.tree_weights(new.tww, plain) * losses).mean(), (losses.mean(), stats)

    gradient, (mean_loss, stats) = jax.jit(jax.grad(loss, has_aux=True))(state.params)
    chex.assert_trees_all_close(new.params, optax.tree.add_scale(state.params, -RATE, gradient))
    chex.assert_trees_all_close((info.loss, new.model_state, new.forest), (mean_loss, stats, state.forest))


def test_a_tiny_meta_gradient_still_moves_the_weights_at_adams_rate():
    step, state, batch, _ = start(inner_lr=1e-8)
    moved = jax.jit(step)(state, batch, KEY)[0].tww.output_bias - state.tww.output_bias
    np.testing.assert_allclose(abs(moved), 1e-3, rtol=1e-3)


def test_the_step_is_traced_once_and_updates_the_weights_when_due():
    step, state, batch, _ = start(
        inner_lr=optax.linear_schedule(0.1, 0.01, 10), meta=meta_every(3, tww_update())
    )
    chex.clear_trace_counter()
    step, updated = jax.jit(chex.assert_max_traces(step, 1)), []
    for key in jax.random.split(KEY, 5):
        before, (state, _) = state.tww.output_bias, step(state, batch, key)
        updated.append(bool((before != state.tww.output_bias).any()))
    assert updated == [True, False, False, True, False]


def test_auto_takes_meta_steps_while_the_weights_move():
    step, start_state, batch, _ = start(meta=meta_every("auto", tww_update(1e-4)))

    @jax.jit
    def meta_steps_so_far(bias):
        def body(state, _):
            state = step(state, batch, KEY)[0]
            return state, state.tww_opt_state.count

        tww = start_state.tww._replace(output_bias=start_state.tww.output_bias + bias)
        return jax.lax.scan(body, start_state._replace(tww=tww), length=65)[1]

    assert meta_steps_so_far(0.0)[:8].tolist() == list(range(1, 9))
    assert meta_steps_so_far(12.0).tolist() == [1] * 64 + [2]  # saturated from the start


def test_a_users_own_meta_update_weights_the_trees(float64):
    """One free weight for each tree, under plain gradient descent."""

    def weights(params, problem):
        return jnp.broadcast_to(params, problem.losses.shape)

    def update(params, count, problem):
        value, slope = jax.value_and_grad(lambda params: problem.loss_ahead(weights(params, problem)))(params)
        return params - slope, count + 1, value

    own = MetaUpdate(lambda key, trees: (jnp.ones(trees), 0), weights, update)
    step, state, batch, _ = start(meta=meta_every(2, own))
    step = jax.jit(step)
    new, info = step(state, batch, KEY)
    nudged = [
        step(state._replace(tww=state.tww + 1e-6 * unit), batch, KEY)[1].meta_loss for unit in np.eye(2)
    ]
    np.testing.assert_allclose(1 - new.tww, (np.array(nudged) - info.meta_loss) / 1e-6, rtol=1e-4)
    np.testing.assert_array_equal(info.tree_weights, [new.tww] * 8)
    assert step(new, batch, KEY)[0].tww_opt_state == 1
    with pytest.raises(ValueError, match="has a `speed`"):
        meta_every("auto", own)
    with pytest.raises(ValueError, match="needs `inner_lr`"):
        morf_jax.make_train_step(None, None, None, meta=own)


def test_leaves_by_backpropagation_lower_the_loss_and_stay_distributions():
    step, state, batch, _ = start(inner_lr=None, gfs=0, leaf_lr=0.01)
    step = jax.jit(step)
    new, before = step(state, batch, KEY)
    assert step(state._replace(forest=new.forest), batch, KEY)[1].loss < before.loss
    np.testing.assert_allclose(new.forest.leaves.sum(-1), 1, 1e-6)
