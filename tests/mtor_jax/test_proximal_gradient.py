import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.linear_model import Lasso

from mtor_jax import fista

RANDOM = np.random.default_rng(0)
MATRIX, TARGET = RANDOM.normal(size=(40, 8)).astype(np.float32), RANDOM.normal(size=40).astype(np.float32)


def lasso(target, **settings):
    def shrink(v, step):
        return v - jnp.clip(v, -0.1 * step, 0.1 * step)

    def fun(image, x):
        return jnp.mean((image - target) ** 2) / 2

    return fista(fun, shrink, jnp.zeros(8), lambda x: MATRIX @ x, **{"tol": 1e-6} | settings)


@pytest.mark.parametrize("settings", [{}, {"step": 1e6}, {"curvature": np.geomspace(0.3, 3, 8, dtype="f")}])
def test_it_solves_the_lasso_as_scikit_learn_does(settings):
    result, expected = (
        lasso(TARGET, **settings),
        Lasso(0.1, fit_intercept=False, tol=1e-9).fit(MATRIX, TARGET),
    )
    assert result.converged and not result.failed
    np.testing.assert_allclose(result.x, expected.coef_, atol=1e-5)
    np.testing.assert_allclose(result.value, np.mean((MATRIX @ result.x - TARGET) ** 2) / 2, rtol=1e-5)


def test_it_takes_pytrees_and_constraints():
    def fun(x):
        return jnp.sum((MATRIX[:, :5] @ x["a"] + MATRIX[:, 5:] @ x["b"] - TARGET) ** 2)

    start = {"a": jnp.zeros(5), "b": jnp.zeros(3)}
    result = fista(fun, lambda v, step: jax.tree.map(jax.nn.relu, v), start)
    np.testing.assert_allclose(np.r_[result.x["a"], result.x["b"]], nnls(MATRIX, TARGET)[0], atol=1e-4)


def test_both_loops_are_while_loops_and_it_is_traced_once():
    assert str(jax.make_jaxpr(lasso)(TARGET)).count("while[") == 2
    solve = jax.jit(chex.assert_max_traces(lambda target: lasso(target), n=1))
    np.testing.assert_allclose(solve(TARGET).x, -solve(-TARGET).x)


def test_a_lane_that_meets_nan_does_not_disturb_the_others():
    solve = jax.jit(jax.vmap(lasso))
    clean = solve(np.stack([TARGET, TARGET, 3 * TARGET]))
    result = solve(np.stack([TARGET, np.nan * TARGET, 3 * TARGET]))
    assert result.converged.tolist() == [True, False, True]
    assert result.failed.tolist() == [False, True, False]
    assert result.iterations[1] == 1
    chex.assert_trees_all_equal(*jax.tree.map(lambda lanes: lanes[::2], (clean, result)))


def test_running_out_of_iterations_is_neither_convergence_nor_failure():
    result = lasso(TARGET, max_iter=2)
    assert (result.converged, result.failed, result.iterations) == (False, False, 2)


def test_the_step_does_not_collapse_at_the_optimum_in_float32():
    result = lasso(TARGET, tol=-1, max_iter=500)
    assert result.iterations == 500
    assert result.step > 0.1
