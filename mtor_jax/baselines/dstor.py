"""`--method=dstor`: DMTOR's loss on a plain network, with nothing shared between tasks."""

from pathlib import Path

from mtor_jax.methods.dmtor import apply, fit_encoded, single_task_layers
from mtor_jax.methods.inputs import fit_encoding
from mtor_jax.options import DstorOptions
from ordinal_jax.dataset import Dataset
from ordinal_jax.method import Diagnostics
from ordinal_jax.splits import Split
from ordinal_jax.storage import Model

__all__ = ["apply", "fit"]


def fit(
    dataset: Dataset, split: Split, options: DstorOptions, workdir: Path | None
) -> tuple[Model, Diagnostics]:
    encoding = fit_encoding(dataset, split, options.knots, options.setting)
    return fit_encoded(encoding, split, single_task_layers(options), options, workdir)
