"""How options are declared, and the options that both families share.

Every field of an options class becomes the flag of the same name. This module does not import JAX.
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
) -> Any:
    """Declares a field of type bool, int, float or str, one of those or None, or a tuple of one of them.

    A tuple's flag takes a comma-separated list or, with `repeat`, is given once for each element.
    `choices` and the bounds apply to each element.
    """
    rules = {"choices": tuple(choices), "minimum": minimum, "above": above, "maximum": maximum}
    return dataclasses.field(default=default, metadata={"help": help, "repeat": repeat, **rules})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each field against the rules that `option` declared."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            for element in value if isinstance(value, tuple) else (value,):
                if element is not None and (rule := _broken_rule(element, field.metadata)):
                    raise InputError(f"--{field.name} must be {rule}, not {element!r}.")


def _broken_rule(value: Any, rules: Mapping[str, Any]) -> str | None:
    if rules["choices"] and value not in rules["choices"]:
        return "one of " + ", ".join(map(str, rules["choices"]))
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

    A method's module has `fit(dataset, split, options, workdir, **arguments) -> (Model, Diagnostics)`
    and the pure `apply(spec, arrays, inputs) -> Outputs`. A dataset's module has `load(options) -> Dataset`
    and `read(path, model, options, labelled) -> Dataset`, which reads new input as the model's was read.

    `presets` maps "default" and "paper" to option values. A dataset's presets may set the options of any
    method that has them, and win over the method's own.
    """

    module: str
    options: type[Options]
    presets: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    read_options: type[Options] = Options
    """Datasets only: the flags of `predict` and `evaluate`, which describe the new file."""

    def load(self) -> ModuleType:
        return importlib.import_module(self.module)


@dataclass(frozen=True, kw_only=True)
class DatasetOptions(Options):
    data: str | None = option(None, "The file or folder that holds the data.")


@dataclass(frozen=True, kw_only=True)
class MethodOptions(Options):
    seed: int = option(0, "Seeds the method's random draws; never the folds.", minimum=0, maximum=2**31 - 1)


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


@dataclass(frozen=True, kw_only=True)
class SplitOptions(Options):
    fold: str = option(
        "0",
        "The fold to test on, or all to train the final model with no test rows.",
        choices=(*map(str, range(FOLDS)), "all"),
    )
    split: str = option(
        "grouped",
        "grouped keeps a patient's rows on one side; random ignores the groups.",
        choices=("grouped", "random"),
    )
    split_seed: int = option(0, "Seeds the folds.", minimum=0, maximum=2**31 - 1)
    holdout: bool = option(True, "Hold validation and calibration rows out of the training rows.")
    train_rows: int | None = option(None, "Fit and choose the model on this many sampled rows.", minimum=2)
    protocol: str = option(
        "3-3",
        "Classes in training and in testing; a 2 drops the middle one of three.",
        choices=("3-3", "3-2", "2-2"),
    )
    score: str = option(
        "test", "validation leaves the test rows unscored, for tuning.", choices=("test", "validation")
    )


@dataclass(frozen=True, kw_only=True)
class UncertaintyOptions(Options):
    calibration: str = option(
        "scaling",
        "scaling fits a temperature and class biases on the validation rows.",
        choices=("scaling", "none"),
    )
    intervals: str = option(
        "overall",
        "Where the intervals of grades reach their coverage.",
        choices=("overall", "per_class", "none"),
    )
    coverage: float = option(
        0.9, "The share of true grades that the intervals should hold.", above=0, maximum=0.9999
    )
    decision: str = option(
        "own",
        "How to pick one grade: by the method's own rule, the median, the mode, or "
        "a cut-off that reaches --recall.",
        choices=("own", "median", "mode", "recall"),
    )
    recall: float | None = option(
        None, "The share of --recall_class and the grades above it to find.", above=0, maximum=1
    )
    recall_class: str | None = option(None, "The lowest grade that --recall counts; by default the top one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.recall is not None and self.decision == "own":
            object.__setattr__(self, "decision", "recall")
        if (self.decision == "recall") != (self.recall is not None):
            raise InputError("--decision=recall and --recall, such as --recall=0.95, go together.")
        if self.recall_class is not None and self.recall is None:
            raise InputError("--recall_class needs --recall, such as --recall=0.95.")
