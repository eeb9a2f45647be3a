"""Applies what follows every method: calibration, the decision rule, then the grade interval."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ordinal_jax.labels import median_class
from ordinal_jax.method import Outputs
from ordinal_jax.uncertainty import calibration, conformal, decisions
from ordinal_jax.uncertainty.decisions import DecisionRule


@dataclass(frozen=True)
class UncertaintySpec:
    """The arrays beside it hold "calibration", "thresholds" and "familiar_distance", if those were fitted.

    Attributes:
        coverage, intervals: the options that the grade intervals were fitted with.
        caveats: why they are wider than the data would make them.
        recall: the share that the rule's cut-off was fitted to find.
        fitted_on: whose rows all this was fitted on, in words; None means a run's own held-out rows.
        balanced: True if the probabilities were calibrated as if all grades were equally common.
    """

    rule: DecisionRule
    coverage: float | None = None
    intervals: str | None = None
    caveats: tuple[str, ...] = ()
    recall: float | None = None
    fitted_on: str | None = None
    balanced: bool | None = None


class Answer(NamedTuple):
    """`Outputs` once calibrated and decided. `own` is the method's prediction; the ends may be None.

    `unfamiliar` marks the inputs that are unlike the training inputs. It is None if the model cannot tell.
    `common` is calibrated like the probabilities. `columns_alone` is an `Answer` by the same decision rule.
    """

    probabilities: Any
    prediction: Any
    lower: Any
    upper: Any
    own: Any
    votes: Any
    unfamiliar: Any = None
    common: Any = None
    columns_alone: Any = None


def answer(spec: UncertaintySpec, arrays: dict[str, Any], outputs: Outputs) -> Answer:
    """Pure; it applies as many of the stages as have been fitted."""
    probabilities, common, alone = outputs.probabilities, outputs.common, outputs.columns_alone
    if "calibration" in arrays:
        probabilities = calibration.calibrate(arrays["calibration"], probabilities)
        common = None if common is None else calibration.calibrate(arrays["calibration"], common)
    if alone is not None:
        alone = answer(spec, {}, Outputs(alone, median_class(alone)))
    prediction = decisions.decide(spec.rule, probabilities, outputs.prediction)
    lower = upper = None
    if "thresholds" in arrays:
        lower, upper = conformal.interval(arrays["thresholds"], probabilities, prediction)
    unfamiliar = outputs.distance > arrays["familiar_distance"] if "familiar_distance" in arrays else None
    return Answer(
        probabilities, prediction, lower, upper, outputs.prediction, outputs.votes, unfamiliar, common, alone
    )
