"""A model that is the weighted mean of several networks, each under the method's own head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import numpy as np

from morf_jax.methods import features, head
from morf_jax.methods.stored_network import Features, NetworkSpec, backbone_of, features_of
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_of, with_image
from ordinal_jax.method import ByMember, Fitted, Outputs


@dataclass(frozen=True, kw_only=True)
class Blend:
    """Its arrays hold each part's under its name, and their "shares". The largest share comes first."""

    names: tuple[str, ...]
    parts: tuple[NetworkSpec, ...]

    def in_precision(self, precision: str) -> Self:
        return replace(self, parts=tuple(part.in_precision(precision) for part in self.parts))


@dataclass(frozen=True, kw_only=True)
class HeadBlend(Blend):
    parts: tuple[head.Spec, ...]


def blended(parts: dict[str, Fitted], shares: dict[str, float]) -> Fitted:
    """A part without a share is left out."""
    names = tuple(sorted(filter(shares.get, parts), key=lambda name: -shares[name]))
    kind: Any = HeadBlend if isinstance(parts[names[0]].spec, head.Spec) else Blend
    arrays = {name: parts[name].arrays for name in names}
    spec = kind(names=names, parts=tuple(parts[name].spec for name in names))
    return Fitted(spec, arrays | {"shares": np.array([shares[name] for name in names], np.float32)})


def parts_of(fitted: Fitted) -> list[Fitted]:
    """Any other model is its own only part."""
    if not isinstance(spec := fitted.spec, Blend):
        return [fitted]
    return [Fitted(part, fitted.arrays[name]) for name, part in zip(spec.names, spec.parts, strict=True)]


def mean_outputs(each: Sequence[Outputs], shares: Any) -> Outputs:
    """The grade by the method's own rule is that of the largest part."""
    mean = jax.tree.map(lambda *values: sum(shares[n] * value for n, value in enumerate(values)), *each)
    return mean._replace(prediction=each[0].prediction)


def frozen_arrays(fitted: Fitted) -> dict[str, Any]:
    """The backbones that training left as they were."""
    if not isinstance(spec := fitted.spec, Blend):
        return backbone_of(fitted.arrays) if spec.frozen else {}
    return {name: frozen_arrays(part) for name, part in zip(spec.names, parts_of(fitted), strict=True)}


def with_frozen_features(members: Sequence[Fitted], inputs: Any) -> Any:
    """An ensemble's inputs, with the `Features` of the frozen network that its members share. It is pure."""
    if not isinstance(images := image_of(inputs), jax.Array | np.ndarray):
        return inputs
    found: dict[NetworkSpec, Features] = {}

    def of_fit(fitted: Fitted) -> Any:
        if isinstance(fitted.spec, Blend):
            return ByMember(tuple(map(of_fit, parts_of(fitted))))
        if not fitted.spec.frozen or "attention" in fitted.arrays:
            return images
        if (spec := fitted.spec.of_backbone()) not in found:
            found[spec] = features_of(spec, backbone_of(fitted.arrays), images)
        return found[spec]

    return with_image(inputs, ByMember(tuple(map(of_fit, members))))


def with_part_features(members: Sequence[Fitted], dataset: Dataset, rows: np.ndarray) -> Dataset:
    """A dataset that gives each part of each member its `Features`. A frozen network runs at most once.

    The attention of its cases is the mean of all the parts', by their shares.
    """
    found: dict[Any, tuple[Features, Any]] = {}
    each, attention = [], 0
    for number, member in enumerate(members):
        own: list[Features] = []
        for part, share in zip(parts_of(member), member.arrays["shares"], strict=True):
            alike = part.spec.frozen and "attention" not in part.arrays
            if (key := part.spec if alike else (number, len(own))) not in found:
                given = features.shortcut([part], dataset, rows)
                weights = (
                    given.cases.attention[rows] if given.cases and given.cases.attention is not None else 0
                )
                found[key] = features.of_rows(*part, replace(given, cases=None), rows), weights
            own.append(found[key][0])
            attention += found[key][1] * (float(share) / len(members))
        each.append(ByMember(tuple(own)))
    whole, places = each[0] if len(each) == 1 else ByMember(tuple(each)), np.zeros(len(dataset), int)
    places[rows] = np.arange(len(rows))
    if dataset.cases:
        dataset = replace(dataset, cases=replace(dataset.cases, attention=np.asarray(attention)[places]))
    return features.giving(dataset, lambda some: jax.tree.map(lambda array: array[places[some]], whole))
