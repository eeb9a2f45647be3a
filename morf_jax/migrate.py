"""Opens the runs and models of images that earlier releases stored. `ordinal_jax.runs.migrate` calls it."""

import math
from dataclasses import replace
from typing import Any

from morf_jax.inputs.rounding import rounded_up
from morf_jax.inputs.sources import PictureSource, ScanSource
from ordinal_jax.data.joined.source import JoinedSource

_ADDED_IN_FORMAT_2: dict[str, Any] = {
    "frozen_layers": 0,
    "decoupled_decay": False,
    "flag_unfamiliar": False,
    "minutes": None,
    "paced": False,
    "leaf_anchor": 0.0,
    "meta_layers": "all",
    "as_volumes": False,
    "label": [],
}
_ADDED_IN_FORMAT_3: dict[str, Any] = {
    "blocks": None,
    "frozen_blocks": 0,
    "weight_lag": None,
    "probe": None,
    "fine_tunings": 1,
    "probe_size": 128,
    "probe_views": 3,
    "probe_rows": 2000,
}


def settings(values: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:
        values = {**_ADDED_IN_FORMAT_2, "keep_masks": values["dataset"] == "images", **values}
    values = {**_ADDED_IN_FORMAT_3, **values}
    if values["dataset"] == "images":
        values = {"case": [], "tiles": None, "images_per_case": None, **values}
    if "decoupled_decay" in values:
        values["optimizer"] = "adamw" if values.pop("decoupled_decay") else "adam"
    if "hu_window" in values:
        values["window"] = values.pop("hu_window")
    return values


def cleaned(spec: Any, arrays: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if isinstance(spec.source, JoinedSource):
        return replace(spec, source=replace(spec.source, image=_rounded(spec.source.image))), arrays
    return replace(spec, source=_rounded(spec.source)), arrays


def _rounded(source: Any) -> Any:
    """A range that is the model's own scale must stay, or it would predict otherwise."""
    if isinstance(source, ScanSource):
        coarsest: Any = tuple(map(rounded_up, source.coarsest))
        return replace(source, coarsest=coarsest)
    if isinstance(source, PictureSource) and source.array_range not in (None, source.recipe.window):
        low, high = source.array_range
        white = source.recipe.float_white or math.inf
        return replace(
            source, array_range=(0.0 - rounded_up(-low, high - low), min(rounded_up(high, high - low), white))
        )
    return source
