"""The methods and datasets of both families, by name. This module does not import JAX."""

import morf_jax.datasets.options
import morf_jax.options
import mtor_jax.datasets.options
import mtor_jax.options
from ordinal_jax.errors import InputError
from ordinal_jax.options import Entry

FAMILIES = {
    "images": (morf_jax.options.METHODS, morf_jax.datasets.options.DATASETS),
    "tables": (mtor_jax.options.METHODS, mtor_jax.datasets.options.DATASETS),
}
METHODS = {name: entry for methods, _ in FAMILIES.values() for name, entry in methods.items()}
DATASETS = {name: entry for _, datasets in FAMILIES.values() for name, entry in datasets.items()}
READ_OPTIONS = [entry.read_options for entry in DATASETS.values()]


def look_up(method: str | None, dataset: str | None) -> tuple[Entry, Entry]:
    """The entries of a method and of a dataset that it can learn from."""
    for kind, name, table in (("method", method, METHODS), ("dataset", dataset, DATASETS)):
        if name not in table:
            problem = f"--{kind} is missing" if name is None else f"There is no {kind} {name!r}"
            raise InputError(f"{problem}. Choose --{kind} from {', '.join(table)}.")
    assert method is not None and dataset is not None
    for family, (methods, datasets) in FAMILIES.items():
        if dataset in datasets and method not in methods:
            raise InputError(
                f"--dataset={dataset} holds {family}, and {method} does not learn from those. Choose "
                f"--method from {', '.join(methods)}."
            )
    return METHODS[method], DATASETS[dataset]
