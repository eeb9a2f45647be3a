"""The table datasets and their flags. This module imports neither JAX nor pandas."""

from dataclasses import dataclass

from ordinal_jax.options import DatasetOptions, Entry, option
from ordinal_jax.tables.options import TableFileOptions


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(DatasetOptions, TableFileOptions):
    """What a user may say about any table, also one whose label is fixed."""

    task: tuple[str, ...] = option((), "Columns whose values, crossed, make the tasks.")
    task_bins: tuple[str, ...] = option(
        (),
        "COLUMN:EDGE,EDGE cuts a task column at these lower edges; with one task column, the edges suffice.",
        repeat=True,
    )
    group: str | None = option(None, "The column, such as the patient, whose rows are never split.")
    sample_weight: str | None = option(None, "The column of sample weights.")
    split_column: str | None = option(None, "The column that says train, validation, calibration or test.")
    drop: tuple[str, ...] = option((), "Columns that are no features.")
    features: tuple[str, ...] = option((), "The only columns that are features.")
    categorical: tuple[str, ...] = option((), "Columns whose values are categories, even if numbers.")
    censored: tuple[str, ...] = option((), "Columns in which a value such as >1700 is read as its bound.")
    missing: tuple[str, ...] = option(
        (), "COLUMN:CODE,CODE makes these values missing; with no column, in every feature.", repeat=True
    )
    recode: tuple[str, ...] = option((), "COLUMN:OLD=NEW,OLD=NEW replaces values.", repeat=True)


@dataclass(frozen=True, kw_only=True)
class TableOptions(ColumnOptions):
    label: str | None = option(None, "The column that holds the grade.")
    classes: tuple[str, ...] = option((), "The grades, lowest first. Needed unless they are numbers.")
    label_bins: tuple[float, ...] = option((), "Cuts a numeric label into grades at these lower edges.")
    id: str | None = option(None, "The column that names each row; by default rows are numbered.")


@dataclass(frozen=True, kw_only=True)
class AdniOptions(ColumnOptions):
    diagnosis: str = option(
        "DX", "The label: DX has three grades, and DX_bl has five.", choices=("DX", "DX_bl")
    )


_SURVEY = {"ridge": 200.0}  # a survey has many columns, each of which says little
_NHANES_PRESETS = {"default": _SURVEY | {"knots": 3}}
_BRFSS_PRESETS = {"default": _SURVEY}

DATASETS = {
    "table": Entry("mtor_jax.datasets.table", TableOptions, read_options=TableFileOptions),
    "nhanes": Entry(
        "mtor_jax.datasets.nhanes", ColumnOptions, _NHANES_PRESETS, read_options=TableFileOptions
    ),
    "brfss": Entry("mtor_jax.datasets.brfss", ColumnOptions, _BRFSS_PRESETS, read_options=TableFileOptions),
    "adni": Entry("mtor_jax.datasets.adni", AdniOptions, read_options=TableFileOptions),
}
