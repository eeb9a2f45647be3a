"""How options are declared, and the options that both families share.

Every field is an argument of `fit`, and the flag of the same name. This module does not import JAX.
"""

import dataclasses
import importlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ordinal_jax.errors import InputError

FOLDS = 5


def option(
    default: Any,
    help: str,
    *,
    choices: Sequence[Any] = (),
    minimum: float | None = None,
    above: float | None = None,
    maximum: float | None = None,
    repeat: bool = False,
    file: bool = False,
    flag: bool = True,
) -> Any:
    """Declares a field of type bool, int, float or str, one of those or None, or a tuple of one of them.

    A number may also allow words, as in `int | Literal["auto"]`.

    A tuple's flag takes a comma-separated list or, with `repeat`, is given once for each element.
    `choices` and the bounds apply to each element. If the value names a `file`, a run records its content.
    Without `flag`, only a preset or a planner sets it; a run still records it.
    """
    rules = {"choices": tuple(choices), "minimum": minimum, "above": above, "maximum": maximum}
    facts = {"repeat": repeat, "file": file, "flag": flag}
    return dataclasses.field(default=default, metadata={"help": help, **facts, **rules})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each field against the rules that `option` declared."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            for element in value if isinstance(value, tuple) else (value,):
                if element is not None and (rule := _broken_rule(element, field.metadata)):
                    raise InputError(f"`{field.name}` must be {rule}, not {element!r}.")


def _broken_rule(value: Any, rules: Mapping[str, Any]) -> str | None:
    if rules["choices"] and value not in rules["choices"]:
        return "one of " + ", ".join(map(str, rules["choices"]))
    if isinstance(value, str):
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return "a finite number"
    if rules["minimum"] is not None and value < rules["minimum"]:
        return f"at least {rules['minimum']}"
    if rules["above"] is not None and value <= rules["above"]:
        return f"above {rules['above']}"
    if rules["maximum"] is not None and value > rules["maximum"]:
        return f"at most {rules['maximum']}"
    return None


@dataclass(frozen=True)
class Entry:
    """One line in a package's table of methods or of datasets.

    A method's module has `fit(dataset, split, options, workdir, **arguments) -> (Fitted, Diagnostics)`, the
    pure `apply(spec, arrays, inputs) -> Outputs` and, if its spec is not None, that dataclass as `Spec`.
    Its `REPORT`, if any, names a `report.findings.MethodReport` as "module:name": its own sections.
    Its `ensemble_columns(extras)`, if any, gives an ensemble's `Outputs.columns` in place of their mean.
    Its `embed(members, dataset)`, if any, serves `Model.embed`, and its `shortcut(members, dataset, rows)`
    gives a dataset on which `apply` answers those rows alike, but faster.
    Its `shared(fitted)`, if any, gives the arrays that all folds have alike, which their ensemble stores
    once, and its pure `for_members(members, inputs)` does once what they would all do to their inputs.
    Its `fit_for_scores(dataset, split, options) -> Fitted`, if any, serves where a refit gives the tables.
    Its `format_tables(tables) -> str`, if any, is what a run prints of its estimates.
    Its `equation(spec, arrays, source) -> Equation`, if any, gives a table model a calculator.

    A dataset's module has `load(options) -> Dataset`, the dataclass of its `source` as `Source`, and
    `read(data, schema, options, labelled) -> Dataset`, which reads new input as a model's was read.

    Attributes:
        presets: maps "default", "paper" and "auto" to option values. A dataset's presets may set the
            options of any method that has them, and win over the method's own.
        firm: methods only; the options that no dataset's presets may set.
        all_rows_preset: methods only; further option values for `fold=all`.
        planner: methods only; the module that chooses the rest of `preset=auto`. It has `survey(request)`,
            which describes the data in JSON's types, and `choose(request, survey, measured) -> Choices`.
        read_options: datasets only; the options of `predict` and `evaluate`, which describe the new file.
        usual: datasets only; it reads a user's own data, and its `load(options, data)` also takes data that
            is in memory. The first such one is chosen when no dataset is named.
        in_memory: datasets only; its `read` takes data that is in memory in place of a path.
        description: methods only; what the model is, to follow "We fitted" in a paper.
    """

    module: str
    options: type[Options]
    presets: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    firm: tuple[str, ...] = ()
    all_rows_preset: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    read_options: type[Options] = Options
    usual: bool = False
    in_memory: bool = False
    description: str = ""
    planner: str | None = None

    def load(self) -> ModuleType:
        return importlib.import_module(self.module)


@dataclass(frozen=True, kw_only=True)
class SubgroupOptions(Options):
    by: tuple[str, ...] = option(
        (),
        "Columns of the table or manifest whose subgroups get scores of their own. Measurements are cut at "
        "their quartiles; COLUMN:each keeps each value apart. It changes no model.",
    )


@dataclass(frozen=True, kw_only=True)
class DatasetOptions(SubgroupOptions):
    data: str | None = option(None, "The file or folder that holds the data.")


@dataclass(frozen=True, kw_only=True)
class MethodOptions(Options):
    seed: int = option(0, "Seeds the method's random draws; never the folds.", minimum=0, maximum=2**31 - 1)

    @property
    def needs_validation(self) -> bool:
        """Whether validation rows choose anything in the fit."""
        return False

    @property
    def balances_classes(self) -> bool:
        """Whether the fit gives every class the same weight, which calibration must then not undo."""
        return False

    @property
    def is_stable(self) -> bool:
        """Whether fits on much the same rows answer much alike, so that their ensemble acts as one."""
        return True

    @property
    def refits(self) -> bool:
        """Whether its estimates are the result, so that a last fit takes all rows once others are scored."""
        return False

    def implies(self, dataset: DatasetOptions) -> dict[str, Any]:
        """The defaults of any options that follow from these and the dataset's."""
        return {}

    def held_out_of_folds(self, uncertainty: "UncertaintyOptions") -> str | None:
        """Under `fold=cv`, the part for the rows that no fold may train on, if any are needed."""
        if self.needs_validation:
            return "validation"
        wanted = uncertainty.calibration != "none" or uncertainty.intervals != "none" or uncertainty.refer
        return "calibration" if wanted and not self.is_stable else None


@dataclass(frozen=True, kw_only=True)
class LoopOptions(MethodOptions):
    epochs: int = option(30, "Passes over the training rows.", minimum=1)
    batch_size: int = option(32, "Rows in one step, over all devices.", minimum=1)
    keep: str = option(
        "best", "The epoch to keep: the best on validation rows, or the last.", choices=("best", "last")
    )
    patience: int = option(
        0, "Stop after this many epochs without a better validation score; 0 never stops.", minimum=0
    )

    @property
    def needs_validation(self) -> bool:
        return self.keep == "best"

    @property
    def is_stable(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Options):
    fold: str = option(
        "0",
        "The fold to test on. cv tests on each in turn, and keeps the ensemble of the five models. "
        "all trains one model with no test rows.",
        choices=(*map(str, range(FOLDS)), "cv", "all"),
    )
    split: str = option(
        "grouped",
        "grouped keeps a patient's rows on one side; random ignores the groups.",
        choices=("grouped", "random"),
    )
    split_seed: int = option(0, "Seeds the folds.", minimum=0, maximum=2**31 - 1)
    holdout: bool = option(True, "Hold validation and calibration rows out of the training rows.")
    calibration_rows: str = option(
        "train",
        "Which rows fit the grade intervals: a tenth that is taken from the training rows, or the validation "
        "rows, so that more rows train. With `intervals=none` no tenth is taken.",
        choices=("train", "validation"),
    )
    train_rows: int | None = option(None, "Fit and choose the model on this many sampled rows.", minimum=2)
    protocol: str = option(
        "3-3",
        "Classes in training and in testing; a 2 drops the middle one of three.",
        choices=("3-3", "3-2", "2-2"),
    )
    score: str = option(
        "test", "validation leaves the test rows unscored, for tuning.", choices=("test", "validation")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fold == "cv" and self.score == "validation":
            raise InputError("`fold=cv` tests on every row. Drop `score=validation`, or tune on one `fold`.")


@dataclass(frozen=True, kw_only=True)
class UncertaintyOptions(Options):
    calibration: str = option(
        "auto",
        "scaling fits a temperature and class biases on the validation rows, and auto does so only if those "
        "rows show that it helps. balanced fits them as if all grades were equally common, and is the "
        "default with `class_weights=balanced`.",
        choices=("auto", "scaling", "balanced", "none"),
    )
    intervals: str = option(
        "per_class",
        "per_class makes the grade intervals reach their coverage for each grade. overall makes them "
        "narrower, and may miss most patients of a rare grade.",
        choices=("per_class", "overall", "none"),
    )
    coverage: float = option(
        0.9, "The share of true grades that the grade intervals should hold.", above=0, maximum=0.9999
    )
    decision: str | None = option(
        None,
        "How to pick one grade: the median or the mode of the probabilities, the method's own rule before "
        "calibration, or a cut-off that reaches `recall`. Unset: the median.",
        choices=("own", "median", "mode", "recall"),
    )
    recall: float | None = option(
        None, "The share of `recall_class` and the grades listed after it to find.", above=0, maximum=1
    )
    recall_class: str | None = option(None, "The first grade that `recall` counts; by default the last.")
    refer: float | None = option(
        None,
        "The share of cases, the least certain, to mark for a person. Held-out rows set the cut-off.",
        above=0,
        maximum=0.99,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recall is not None and self.decision in (None, "own"):
            object.__setattr__(self, "decision", "recall")
        elif self.decision is None:
            object.__setattr__(self, "decision", "median")
        if (self.decision == "recall") != (self.recall is not None):
            raise InputError("`decision=recall` and `recall`, such as `recall=0.95`, go together.")
        if self.recall_class is not None and self.recall is None:
            raise InputError("`recall_class` needs `recall`, such as `recall=0.95`.")
