"""The draft of a paper's methods, made from the run's own settings."""

import importlib.metadata
from collections.abc import Iterator

from ordinal_jax.data.columns.source import TableSource
from ordinal_jax.data.joined.source import JoinedSource, image_source
from ordinal_jax.data.sources import ImageSource, VolumeSource
from ordinal_jax.evaluation.bootstrap import MOST_UNITS, RESAMPLES
from ordinal_jax.report import wording
from ordinal_jax.report.findings import TRAINING_DATA, Findings
from ordinal_jax.report.page import Section


def methods(findings: Findings) -> Section:
    about = (
        "A draft for a paper's methods, from this run's own settings. Check it, and add what only you know: "
        "the setting and dates, who was eligible, how the true grades were set, and the ethics approval."
    )
    design = [*_data(findings), *(_stored_model(findings) if findings.external else _development(findings))]
    return Section("Methods", [about, " ".join(design), " ".join(_analysis(findings))])


def _data(findings: Findings) -> Iterator[str]:
    dataset, flow = findings.dataset, findings.tables["flow"]
    rows = flow.groupby("step")["rows"].sum()
    used = rows.drop(["read", "left out", "not used"], errors="ignore").sum()
    analysed = "all of them" if used == rows["read"] else f"{used:,}"
    patients = len(set(dataset.groups.tolist())) if used == len(dataset) else flow["patients"].sum()
    yield f"We read {rows['read']:,} rows and analysed {analysed}, from {patients:,} patients."
    yield _grouping(findings)
    yield f"The outcome had {len(dataset.classes)} ordered grades ({', '.join(dataset.classes)})."
    if isinstance(source := image_source(dataset.source), TableSource):
        yield f"The predictors were {_counted(len(source.columns), 'column')}."
    elif isinstance(source, ImageSource):
        height, width, channels = source.shape
        yield f"The inputs were images of {height}×{width} pixels, in {_counted(channels, 'channel')}."
    elif isinstance(source, VolumeSource):
        *size, channels = source.shape
        voxels = "×".join(map(str, size))
        yield f"The inputs were volumes of {voxels} voxels, in {_counted(channels, 'channel')}."
        yield from source.preparation()
    if len(dataset.task_names) > 1:
        yield f"The rows fell into {len(dataset.task_names)} tasks (strata)."
    if isinstance(dataset.source, JoinedSource):
        yield from _joined(dataset.source.table)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _grouping(findings: Findings) -> str:
    dataset = findings.dataset
    ways = [note.values["by"] for note in findings.notes if note.kind == "grouped"]
    if not ways and (column := getattr(dataset.source, "group", None) or findings.settings.get("group")):
        ways = [f"the column {column!r}"]
    if ways:
        return f"Rows were grouped by {' and by '.join(ways)}, and each group counted as one patient."
    if len(set(dataset.groups.tolist())) < len(dataset):
        return "Rows were grouped by the patients' ids in the data."
    return "Nothing showed that two rows were of one patient, so each row counted as a patient."


def _joined(table: TableSource) -> Iterator[str]:
    if table.columns:
        names = ", ".join(column.name for column in table.columns)
        yield f"Further predictors ({names}) joined the network's pooled features in its last layer."
    if table.task:
        names = " and ".join(column.name for column in table.task)
        yield f"Each task (by {names}) had its own thresholds, which a prior drew towards the common ones."


def _stored_model(findings: Findings) -> Iterator[str]:
    yield f"We applied {findings.method}, without any refitting."
    if summary := findings.summaries.get(TRAINING_DATA):
        yield f"It had been trained on {summary.rows:,} rows from {summary.patients:,} patients."


def _development(findings: Findings) -> Iterator[str]:
    settings = findings.settings
    yield from _split(findings)
    yield f"We fitted {findings.method}."
    yield from findings.own.describe(findings)
    history = findings.history
    if "epoch" in history and "batch_size" in settings:
        best = settings.get("keep") == "best" and "validation_rps" in history
        kept = "the epoch with the best ranked probability score on validation rows" if best else "the last"
        length = _counted(history["epoch"].max(), "epoch")
        if settings.get("paced"):  # such an epoch is no pass over the rows
            steps = (
                history.groupby("fold")["steps"].sum().max() if "fold" in history else history["steps"].sum()
            )
            length, kept = f"{steps:,} steps", kept if best else "the last weights"
        yield (
            f"Training ran for {'up to ' * findings.cross_validated}{length} in "
            f"batches of {settings['batch_size']} (seed {settings['seed']}), and we kept {kept}."
        )
    if settings.get("complete_cases"):
        yield "Rows with a missing predictor were left out."


def _split(findings: Findings) -> Iterator[str]:
    settings, dataset = findings.settings, findings.dataset
    grouped = settings["split"] == "grouped" and len(set(dataset.groups.tolist())) < len(dataset)
    how = f"at random (seed {settings['split_seed']}), stratified by grade"
    how += ", with each patient's rows kept together" * grouped
    sizes = "; ".join(
        f"{part} {summary.rows:,} rows from {summary.patients:,} patients"
        for part, summary in findings.summaries.items()
    )
    if findings.cross_validated:
        yield (
            f"We divided the rows into five folds {how}. Each fold was tested by a model fitted on the other "
            "four, and the predictions were pooled."
        )
        if not findings.refitted:
            yield "The final model is the ensemble of the five."
    elif dataset.parts is not None and settings["fold"] != "all":
        yield f"We kept the data's own split, and drew any further held-out rows from training ({sizes})."
    elif len(findings.summaries) > 1 and dataset.parts is None:
        yield f"We split the rows {how} ({sizes})."
    else:
        yield f"No rows were kept for testing ({sizes})."


def _analysis(findings: Findings) -> Iterator[str]:
    spec = findings.predictor.uncertainty
    yield wording.calibration(findings)
    yield wording.decision(findings)
    if spec.refer:
        yield wording.referral(findings)
    yield from _readers(findings)
    if spec.coverage:
        within = " within each grade" if spec.intervals == "per_class" else ""
        yield (
            f"Grade intervals with a nominal coverage of {100 * spec.coverage:g}%{within} came from "
            f"conformal prediction on {wording.origin(findings, 'calibration')}."
        )
    if findings.part:
        yield (
            f"On the {findings.figures['n']:,} {findings.part} rows we measured accuracy, the mean absolute "
            "error and quadratic weighted kappa and, at each cut between grades, sensitivity, specificity, "
            "predictive values, the area under the ROC curve (AUC), the calibration slope and intercept, the "
            "ratio of observed to expected cases, and net benefit."
        )
        if subgroups := findings.dataset.cohort.subgroups:
            yield f"We repeated this within the subgroups of {' and '.join(subgroups)}."
        if findings.figures["weighted"]:
            yield "All these figures used the sample weights."
        yield _bootstrap(findings)
    ours, jax = map(importlib.metadata.version, ("morf-jax", "jax"))
    yield f"The analysis used morf-jax {ours} and JAX {jax}."


def _readers(findings: Findings) -> Iterator[str]:
    if (panel := findings.dataset.readers) is None:
        return
    if panel.learned:
        yield (
            f"The reference grade was the median of up to {panel.given.sum(1).max()} readers, or the lower "
            "of two middle grades."
        )
    if panel.learned and not findings.external:
        yield "Training minimised each row's mean loss over its readers' grades."
    if figures := findings.figures.get("readers"):
        yield (
            f"On the {figures['n']:,} {findings.part} rows with two readers or more, we compared the model's "
            "agreement with each reader to the other readers' agreement with that reader, counting each row "
            "once, with paired bootstrap percentiles for the differences."
        )


def _bootstrap(findings: Findings) -> str:
    bundled = findings.figures["n_patients"] > MOST_UNITS
    return (
        f"We obtained 95% confidence intervals from {RESAMPLES:,} bootstrap resamples of patients"
        + f", dealt at random into {MOST_UNITS:,} bundles" * bundled
        + f", with the fitted model{'s' * findings.cross_validated} held fixed: Wilson's at the bootstrap's "
        "effective sample size for proportions and F1, and percentiles otherwise, with the AUC and the "
        "calibration slope and intercept taken to first order."
    )
