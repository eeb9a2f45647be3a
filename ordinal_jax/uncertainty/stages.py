"""Applies what follows every method: calibration, the decision rule, the grade interval and referral."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp

from ordinal_jax.labels import median_class
from ordinal_jax.method import Outputs
from ordinal_jax.uncertainty import calibration, conformal, decisions, referral
from ordinal_jax.uncertainty.decisions import DecisionRule


@dataclass(frozen=True)
class UncertaintySpec:
    """Beside it are the arrays "calibration", "thresholds", "pools", "familiar_distance" and "refer_above".

    Each is there only if it was fitted.

    Attributes:
        coverage, intervals: the options that the grade intervals were fitted with.
        caveats: why they are wider than the data would make them.
        recall: the share that the rule's cut-off was fitted to find.
        refer: the share of cases whose `referral.doubt` should exceed "refer_above".
        fitted_on: whose rows all this was fitted on, in words; None means a run's own held-out rows.
        balanced: True if the probabilities were calibrated as if all grades were equally common.
        calibration_declined: True if those rows showed no gain from calibrating on them. A "calibration"
            is then an earlier one.
    """

    rule: DecisionRule
    coverage: float | None = None
    intervals: str | None = None
    caveats: tuple[str, ...] = ()
    recall: float | None = None
    fitted_on: str | None = None
    balanced: bool | None = None
    calibration_declined: bool | None = None
    refer: float | None = None


class Answer(NamedTuple):
    """`Outputs` once calibrated and decided. `own` is the method's prediction; the ends may be None.

    `unfamiliar` marks the inputs that are unlike the training inputs. It is None if the model cannot tell.
    `common` is calibrated like the probabilities. `columns_alone` is an `Answer` by the same decision rule.
    `refer` marks the rows that go to a person. It is None if the model has no cut-off for that.
    """

    probabilities: Any
    prediction: Any
    lower: Any
    upper: Any
    own: Any
    unfamiliar: Any = None
    common: Any = None
    columns_alone: Any = None
    columns: Mapping[str, Any] = {}
    extras: Mapping[str, Any] = {}
    refer: Any = None

    def exported(self) -> dict[str, Any]:
        """The arrays that an exported model gives."""
        names = ("probabilities", "prediction", "lower", "upper", "unfamiliar", "refer")
        return {name: array for name in names if (array := getattr(self, name)) is not None} | {**self.extras}


def answer(spec: UncertaintySpec, arrays: dict[str, Any], outputs: Outputs) -> Answer:
    """Pure; it applies as many of the stages as have been fitted."""
    probabilities, common, alone = outputs.probabilities, outputs.common, outputs.columns_alone
    if "calibration" in arrays:
        probabilities = calibration.calibrate(arrays["calibration"], probabilities)
        common = None if common is None else calibration.calibrate(arrays["calibration"], common)
    if alone is not None:
        alone = answer(spec, {}, Outputs(alone, median_class(alone)))
    prediction = decisions.decide(spec.rule, probabilities, outputs.prediction)
    unfamiliar = lower = upper = refer = None
    if "familiar_distance" in arrays and outputs.distance is not None:
        unfamiliar = outputs.distance > arrays["familiar_distance"]
    if "thresholds" in arrays:
        thresholds = arrays["thresholds"]
        if unfamiliar is not None:  # they hold only for input like the calibration rows
            thresholds = jnp.where(unfamiliar[:, None], 0, thresholds)
        lower, upper = conformal.interval(thresholds, probabilities, prediction, arrays.get("pools"))
    if "refer_above" in arrays:
        refer = referral.doubt(probabilities, prediction, unfamiliar) > arrays["refer_above"]
    further = unfamiliar, common, alone, outputs.columns, outputs.extras, refer
    return Answer(probabilities, prediction, lower, upper, outputs.prediction, *further)
