"""The table datasets and their flags. This module imports neither JAX nor pandas."""

from dataclasses import dataclass
from typing import Any

from ordinal_jax.data.columns.options import ColumnOptions, TableOptions
from ordinal_jax.data.tables.options import TableFileOptions
from ordinal_jax.options import Entry, option


@dataclass(frozen=True, kw_only=True)
class AdniOptions(ColumnOptions):
    diagnosis: str = option(
        "DX", "The label: DX has three grades, and DX_bl has five.", choices=("DX", "DX_bl")
    )


_SURVEY = {"ridge": 200.0}  # a survey has many columns, each of which says little
_NHANES_PRESETS = {"default": _SURVEY | {"knots": 3}}
_BRFSS_PRESETS = {"default": _SURVEY}
_READING: dict[str, Any] = {"read_options": TableFileOptions, "in_memory": True}

DATASETS = {
    "table": Entry("mtor_jax.datasets.table", TableOptions, **_READING, usual=True),
    "nhanes": Entry("mtor_jax.datasets.nhanes", ColumnOptions, _NHANES_PRESETS, **_READING),
    "brfss": Entry("mtor_jax.datasets.brfss", ColumnOptions, _BRFSS_PRESETS, **_READING),
    "adni": Entry("mtor_jax.datasets.adni", AdniOptions, **_READING),
}
