import jax.numpy as jnp
import numpy as np

from ordinal_jax.plugin import Diagnostics, Fitted, Outputs


def fit(dataset, split, options, workdir):
    counts = np.bincount(dataset.labels[split.train], minlength=len(dataset.classes)) + options.smoothing
    return Fitted(None, {"shares": (counts / counts.sum()).astype(np.float32)}), Diagnostics()


def apply(spec, arrays, inputs):
    probabilities = jnp.tile(arrays["shares"], (inputs["task"].shape[0], 1))
    return Outputs(probabilities, probabilities.argmax(1))
