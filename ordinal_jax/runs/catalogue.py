"""The installed methods and datasets, by name. This module does not import JAX.

A package names its tables in the entry points `morf_jax.methods` and `morf_jax.datasets`. An entry point's
name is the family: a method learns from the datasets of its own family.
"""

from importlib.metadata import entry_points

from ordinal_jax.errors import InputError
from ordinal_jax.options import Entry


def _installed(group: str) -> dict[str, dict[str, Entry]]:
    families: dict[str, dict[str, Entry]] = {}
    for point in sorted(entry_points(group=group), key=lambda point: (point.name, point.value)):
        table = point.load()
        if taken := [name for family in families.values() for name in family if name in table]:
            raise ImportError(f"{point.value} takes the name {taken[0]!r}, which is in use. Uninstall it.")
        families.setdefault(point.name, {}).update(table)
    if not families:
        raise ImportError("morf-jax is not installed, or its installation is out of date: pip install -e .")
    return families


_METHODS, _DATASETS = _installed("morf_jax.methods"), _installed("morf_jax.datasets")
FAMILIES = {family: (_METHODS.get(family, {}), _DATASETS.get(family, {})) for family in _METHODS | _DATASETS}
METHODS = {name: entry for methods in _METHODS.values() for name, entry in methods.items()}
DATASETS = {name: entry for datasets in _DATASETS.values() for name, entry in datasets.items()}
READ_OPTIONS = [entry.read_options for entry in DATASETS.values()]


def usual_dataset(method: str | None) -> str | None:
    """The dataset that reads a user's own data for this method."""
    for methods, datasets in FAMILIES.values():
        if method in methods:
            return next((name for name, entry in datasets.items() if entry.usual), None)
    return None


def look_up(method: str | None, dataset: str | None) -> tuple[Entry, Entry]:
    """The entries of a method and of a dataset that it can learn from."""
    for kind, name, table in (("method", method, METHODS), ("dataset", dataset, DATASETS)):
        if name not in table:
            problem = f"`{kind}` is missing" if name is None else f"There is no {kind} {name!r}"
            own = ", or give your own `data`" if (kind, name) == ("dataset", None) else ""
            raise InputError(f"{problem}. Choose `{kind}` from {', '.join(table)}{own}.")
    assert method is not None and dataset is not None
    for family, (methods, datasets) in FAMILIES.items():
        if dataset in datasets and method not in methods:
            raise InputError(
                f"`dataset={dataset}` holds {family}, and {method} does not learn from those. Choose "
                f"`method` from {', '.join(methods)}."
            )
    return METHODS[method], DATASETS[dataset]
