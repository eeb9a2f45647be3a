"""The work of `launch.evaluate`: every row is a test row, and those that the model has seen are named."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd

from launch import run_folder
from launch.counts import class_counts
from launch.report.findings import Findings
from launch.results import print_results, write_results
from launch.stored import Predictor
from ordinal_jax import overlap
from ordinal_jax.dataset import UNLABELLED, Dataset, digest
from ordinal_jax.errors import InputError
from ordinal_jax.predictions import score_part


def run(predictor: Predictor, dataset: Dataset, data: str, workdir: Path) -> None:
    spec = predictor.model.spec
    rows = np.flatnonzero(dataset.labels != UNLABELLED)
    if not dataset.row_weights(rows).any():
        raise InputError(f"{data} has no labelled row to score. Use launch.predict for unlabelled input.")
    if (workdir / "model").exists():
        raise InputError(f"{workdir} holds a trained model. Choose another --workdir for the evaluation.")
    settings = {"model": digest(spec, *jax.tree.leaves(predictor.arrays))}

    with run_folder.claim(workdir, settings, dataset.fingerprint(), data):
        notes, tables = list(dataset.notes), {}
        reasons = overlap.recognise(predictor.model.arrays["seen"], dataset)
        if seen := [row for row in rows if reasons[row]]:
            tables["seen_in_training"] = pd.DataFrame({"id": dataset.ids[seen], "reason": reasons[seen]})
            notes.append(
                f"Warning: the model was trained on {len(seen)} of these {len(rows)} rows, or on their "
                "patients, so the figures are too good. They are listed in seen_in_training.csv."
            )
        print(*notes, sep="\n")
        predictions = predictor.predict(dataset, rows)
        findings = Findings(
            title=f"{spec['method']}, evaluated on {Path(data).name}",
            settings=settings,
            dataset=dataset,
            counts=class_counts(dataset, {"test": rows}),
            predictor=predictor,
            tables=tables,
            notes=tuple(notes),
            metrics=score_part("test", predictions, predictor.extremes_only),
            part="test",
            predictions=predictions,
        )
        write_results(workdir, findings)
    print_results(workdir)
