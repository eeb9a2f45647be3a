"""RMTOR inside your own JAX code: one jitted call fits every λ, and scores each on held-out rows."""

import jax
import jax.numpy as jnp

from mtor_jax import fit_rmtor, threshold_class

# Three tasks grade their rows by the first two of ten features, each a little differently.
keys = jax.random.split(jax.random.key(0), 3)
features, tasks = jax.random.normal(keys[0], (600, 10)), jax.random.randint(keys[1], (600,), 0, 3)
latent = (2 + tasks) * features[:, 0] - 2 * features[:, 1] + jax.random.logistic(keys[2], (600,))
labels = jnp.digitize(latent, jnp.array([-2.0, 0.0, 2.0]))
training = jnp.arange(600) < 400


def fit_and_score(lam):
    result = fit_rmtor(features, labels, tasks, lam, num_classes=4, num_tasks=3, sample_weight=training)
    scores = jnp.sum(features * result.coef.T[tasks], axis=1)
    errors = jnp.abs(threshold_class(scores, result.thresholds[tasks]) - labels)
    return errors.mean(where=~training), result


lams = jnp.array([1.0, 0.1, 0.01])
maes, results = jax.jit(jax.vmap(fit_and_score))(lams)
for lam, mae, coef, converged in zip(lams, maes, results.coef, results.converged, strict=True):
    print(f"λ {lam:.2f}: MAE {mae:.3f}, features {jnp.flatnonzero(coef.any(1))}, converged {converged}")
