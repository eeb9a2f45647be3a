"""`--method=stor`: RMTOR's model for a single task, where the L2,1 penalty is the lasso."""

from pathlib import Path

from mtor_jax.methods.inputs import fit_encoding
from mtor_jax.methods.rmtor import apply, fit_encoded
from mtor_jax.options import StorOptions
from ordinal_jax.dataset import Dataset
from ordinal_jax.method import Diagnostics
from ordinal_jax.splits import Split
from ordinal_jax.storage import Model

__all__ = ["apply", "fit"]


def fit(
    dataset: Dataset, split: Split, options: StorOptions, workdir: Path | None
) -> tuple[Model, Diagnostics]:
    encoding = fit_encoding(dataset, split, options.knots, options.setting)
    return fit_encoded(encoding, split, options)
