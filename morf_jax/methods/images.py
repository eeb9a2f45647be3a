"""Every image method as the framework meets it: a forest or a head on one network, or a blend of those."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from morf_jax.methods import blend, features, forest, head, search
from morf_jax.methods.blend import Blend, HeadBlend
from morf_jax.methods.stored_network import NetworkSpec
from morf_jax.options import ImageOptions
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.splits import Split
from ordinal_jax.errors import InputError
from ordinal_jax.method import Diagnostics, Fitted, Outputs, of_member

Spec = HeadBlend | Blend | head.Spec | NetworkSpec
REPORT = "morf_jax.methods.report:REPORT"
shared, for_members = blend.frozen_arrays, blend.with_frozen_features


def fit(
    dataset: Dataset, split: Split, options: ImageOptions, workdir: Path | None = None, **arguments: Any
) -> tuple[Fitted, Diagnostics]:
    one: Any = functools.partial(head.fit if "head" in arguments else forest.fit, **arguments)
    if options.probe:
        return search.fit(one, apply, dataset, split, options, workdir)
    if options.fine_tunings != 1:
        raise InputError("`fine_tunings` counts the networks that follow a `probe`. Give one, or drop it.")
    return one(dataset, split, options, workdir)


def apply(spec: Any, arrays: dict[str, Any], inputs: Any) -> Outputs:
    if isinstance(spec, Blend):
        parts = enumerate(blend.parts_of(Fitted(spec, arrays)))
        outputs = blend.mean_outputs(
            [apply(*part, of_member(inputs, n)) for n, part in parts], arrays["shares"]
        )
        return outputs._replace(columns=ensemble_columns(outputs.extras))
    return (
        head.apply(spec, arrays, inputs)
        if isinstance(spec, head.Spec)
        else forest.apply(spec, arrays, inputs)
    )


def ensemble_columns(extras: Mapping[str, jax.Array]) -> dict[str, jax.Array]:
    return forest.ensemble_columns(extras) if extras else {}


def shortcut(members: Sequence[Fitted], dataset: Dataset, rows: np.ndarray) -> Dataset:
    is_blend = isinstance(members[0].spec, Blend)
    return (blend.with_part_features if is_blend else features.shortcut)(members, dataset, rows)


def embed(members: Sequence[Fitted], dataset: Dataset) -> np.ndarray:
    """The frozen network's features come first, and once."""
    if not isinstance(members[0].spec, Blend):
        return features.embed(members, dataset)
    parts = [part for member in members for part in blend.parts_of(member)]
    frozen, trained = ([part for part in parts if bool(part.spec.frozen) == kind] for kind in (True, False))
    return np.hstack([features.embed(some, dataset) for some in (frozen, trained) if some])
