"""A fit with a `probe`: it goes on to fine-tune while that pays, and averages by the held-out evidence.

It sees one split, and reads no label of that split's test rows.
"""

import functools
import itertools
import math
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from morf_jax.methods import blend
from morf_jax.methods.probe import Fit, Probe, fit_probe
from morf_jax.options import ImageOptions
from ordinal_jax import notes
from ordinal_jax.data.columns.disclosure import LEAST_PATIENTS
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_part
from ordinal_jax.data.sources import ImageSource
from ordinal_jax.data.splits import Split
from ordinal_jax.evaluation.overlays import STAND_IN, overlaid
from ordinal_jax.method import Diagnostics, Fitted, Outputs
from ordinal_jax.progress import log
from ordinal_jax.training import pacing
from ordinal_jax.training.hosts import from_first_host
from ordinal_jax.training.inference import apply_to_rows
from ordinal_jax.training.scores import row_scores

PROBE, TUNINGS = "probe", ("first", "second")
_SOLVED = 0.002
"""An RPS that leaves a fine-tuning nothing to gain."""
_SHARE_PRIOR, _SHARE_STEPS = 0.2, 10
"""The prior deviation of a part's share about the equal one. Shares are whole tenths."""
_CLOSING = 8
"""The seconds that the probe adds to the end of a run, mostly to compile its heat maps."""
_RATE = 2e-3
_CPU_PIXELS = 8 * 224**2
"""They bound the memory of the second fine-tuning's step."""


class Evidence(NamedTuple):
    """The validation rows. Too few patients are no evidence, and their score would tell of them."""

    labels: np.ndarray
    weights: np.ndarray
    patients: int

    def rps(self, probabilities: np.ndarray) -> float:
        if self.patients < LEAST_PATIENTS:
            return math.nan
        scores = row_scores(self.labels, self.labels, probabilities)["rps"]
        return float(np.average(scores, weights=self.weights))


def choose_shares(each: np.ndarray, evidence: Evidence) -> np.ndarray:
    """For the probabilities `(parts, rows, classes)`, shares whose mean is no worse than the first part.

    The RPS is a mean of squared errors, so it is weighed against the prior as a normal likelihood would be.
    """
    if evidence.patients < LEAST_PATIENTS:
        return np.full(len(each), 1 / len(each))
    steps = itertools.product(range(_SHARE_STEPS, -1, -1), repeat=len(each))
    shares = np.array([one for one in steps if sum(one) == _SHARE_STEPS]) / _SHARE_STEPS
    scores = np.array([evidence.rps(np.tensordot(one, each, 1)) for one in shares])
    misfit = evidence.patients * scores / max(scores.min(), _SOLVED)
    doubt = ((shares - 1 / len(each)) ** 2).sum(1) / 2 / _SHARE_PRIOR**2
    return shares[np.where(scores <= scores[0], misfit + doubt, np.inf).argmin()]


def fit(
    one: Fit,
    apply: Callable[..., Outputs],
    dataset: Dataset,
    split: Split,
    options: ImageOptions,
    workdir: Path | None,
) -> tuple[Fitted, Diagnostics]:
    """`one` fits one network under the method's head, and `apply` takes any model of the method."""
    rows, weights = split.validation, dataset.row_weights(split.validation)
    evidence = Evidence(dataset.labels[rows], weights, len(np.unique(dataset.groups[rows[weights > 0]])))

    def held_out(part: Fitted) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, len(dataset.classes)))
        alone = blend.blended({PROBE: part}, {PROBE: 1.0})
        inputs = blend.with_part_features([alone], dataset, rows)
        return apply_to_rows(functools.partial(apply, alone.spec), alone.arrays, inputs, rows).probabilities

    log.info("Probing a frozen network.")
    probe = fit_probe(one, dataset, split, options)
    parts, tables, said = {PROBE: probe.fitted}, dict[str, pd.DataFrame](), []
    each = [held_out(Fitted(probe.fitted.spec, overlaid(probe.fitted.arrays, probe.stand_in)))]
    shares, clock = np.ones(1), pacing.current_clock()
    for number, name in enumerate(TUNINGS[: options.fine_tunings]):
        pays = shares[-1] > 0 and not max(evidence.rps(each[0]), min(probe.errors.values())) < _SOLVED
        if not from_first_host(bool(pays)):
            break
        own = _second(options, dataset, probe) if number else options
        folder = workdir / name if workdir and number else workdir
        left = clock.fits_left * options.fine_tunings - number
        log.info(f"Training the {name} network.")
        with pacing.timed(clock.began - _CLOSING, fits=clock.fits, fits_here=clock.fits_here, fits_left=left):
            parts[name], found = one(dataset, split, own, folder)
        tables |= {f"{name}_{table}" if number else table: frame for table, frame in found.tables.items()}
        said += [note for note in found.notes if note.kind != "kept_epoch"]
        each.append(held_out(parts[name]))
        shares = choose_shares(np.stack(each), evidence)
    if workdir:
        shutil.rmtree(workdir / TUNINGS[1], ignore_errors=True)

    fitted = blend.blended(parts, dict(zip(parts, shares.tolist(), strict=True)))
    stand_in = {STAND_IN: {PROBE: probe.stand_in}} if shares[0] else {}
    scores = [evidence.rps(one) for one in (*each, np.tensordot(shares, each, 1))]
    tables["tried"] = _tried(parts, probe, shares, scores)
    note = notes.info("blend", "The model is {parts}.", parts=_in_words(tables["tried"]))
    return Fitted(fitted.spec, fitted.arrays | stand_in), Diagnostics(tables, (note, *said))


def _second(options: ImageOptions, dataset: Dataset, probe: Probe) -> ImageOptions:
    """The probed network: on a CPU as deep as the probe favoured, and elsewhere whole."""
    blocks, batch = None, options.batch_size
    if jax.default_backend() == "cpu":
        blocks, devices = from_first_host(_best_depth(probe)), jax.device_count()
        fitting = _CPU_PIXELS // math.prod(image_part(dataset).source_as(ImageSource).shape[:2])
        batch = min(batch, max(2, fitting + -fitting % devices, devices))
    whole: dict[str, Any] = {"backbone": "auto", "frozen_layers": 0, "frozen_blocks": 0, "weight_lag": None}
    return replace(
        options, **whole, pretrained=options.probe, blocks=blocks, batch_size=batch, learning_rate=_RATE
    )


def _best_depth(probe: Probe) -> int:
    return min(probe.errors, key=probe.errors.__getitem__)


def _tried(parts: dict[str, Fitted], probe: Probe, shares: np.ndarray, scores: list[float]) -> pd.DataFrame:
    """`tried.csv`. Its last line is the mean, if there is anything to average."""
    lines: list[dict[str, Any]] = []
    for (name, (spec, _)), share, score in zip(parts.items(), shares, scores, strict=False):
        chosen = {"validation_rps": score, "share": share}
        if name != PROBE:
            cut = f"{spec.blocks} blocks of " if spec.blocks else ""
            lines.append(
                {"model": f"{cut}{spec.backbone}, {'frozen' if spec.frozen else 'trained'}", **chosen}
            )
            continue
        for blocks, error in probe.errors.items():
            line = {"model": f"{blocks} blocks of {spec.backbone}, frozen", "inner_error": error}
            lines.append(line | (chosen if blocks == _best_depth(probe) else {"share": 0.0}))
    mean = [{"model": "their weighted mean", "validation_rps": scores[-1]}] * (len(parts) > 1)
    return pd.DataFrame(lines + mean, columns=["model", "inner_error", "validation_rps", "share"])


def _in_words(tried: pd.DataFrame) -> str:
    kept = tried[tried["share"] > 0]
    if len(kept) == 1:
        return str(kept["model"].iloc[0])
    return "the mean of " + " and ".join(f"{line.model} ({line.share:.0%})" for line in kept.itertuples())
