"""`--method=dmtor`."""

from pathlib import Path
from typing import Any

from mtor_jax.dmtor import DmtorNetwork
from mtor_jax.methods.inputs import Encoding, encode, fit_encoding
from mtor_jax.methods.tables import thresholds_table
from mtor_jax.networks import dmtor_outputs, train_dmtor
from mtor_jax.options import DmtorOptions, DstorOptions, SingleNetworkOptions
from ordinal_jax.dataset import Dataset
from ordinal_jax.method import Diagnostics, Outputs
from ordinal_jax.splits import Split
from ordinal_jax.storage import Model


def fit(
    dataset: Dataset, split: Split, options: DmtorOptions, workdir: Path | None
) -> tuple[Model, Diagnostics]:
    layers = {"shared_layers": options.shared_layers, "task_layers": options.task_layers}
    return fit_encoded(fit_encoding(dataset, split, options.knots), split, layers, options, workdir)


def fit_encoded(
    encoding: Encoding,
    split: Split,
    layers: dict[str, Any],
    options: DmtorOptions | DstorOptions,
    workdir: Path | None,
) -> tuple[Model, Diagnostics]:
    rows = encoding.rows(split.train)
    shape = {"num_tasks": rows.num_tasks, "num_classes": rows.num_classes, **layers}
    validation = encoding.rows(split.validation) if len(split.validation) else None
    trained = train_dmtor(DmtorNetwork(**shape), rows, validation, options, workdir)
    tables = {
        "history": trained.history,
        "thresholds": thresholds_table(encoding, trained.arrays["thresholds"]),
    }
    return encoding.model({"network": shape}, trained.arrays), Diagnostics(tables, (trained.note,))


def apply(spec: dict[str, Any], arrays: dict[str, Any], inputs: Any) -> Outputs:
    return dmtor_outputs(stored_network(DmtorNetwork, spec), arrays, *encode(spec, arrays, inputs))


def stored_network(module: Any, spec: dict[str, Any]) -> Any:
    """JSON turned the widths into lists, and a static argument needs tuples."""
    shape = spec["network"]
    return module(**shape | {name: tuple(shape[name]) for name in ("shared_layers", "task_layers")})


def single_task_layers(options: SingleNetworkOptions) -> dict[str, Any]:
    """Individual nets share no layer, so one network trains them all side by side."""
    own = options.setting == "individual"
    return {
        "shared_layers": () if own else options.hidden_layers,
        "task_layers": options.hidden_layers if own else (),
    }
