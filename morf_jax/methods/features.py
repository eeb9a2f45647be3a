"""The features of a dataset's rows. Those of a frozen network are computed once, and kept in the cache.

A case's features are pooled from those of all its images, of which only a few are in memory at a time.
"""

import functools
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from morf_jax.attention import pool
from morf_jax.methods.stored_network import Features, NetworkSpec, backbone_of, features_of
from ordinal_jax.cache import digest, if_sound, writable
from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.joined.source import image_part, with_image
from ordinal_jax.files import cache_folder, write_bytes
from ordinal_jax.method import ByMember, Fitted
from ordinal_jax.progress import progress_bar
from ordinal_jax.training.inference import apply_to_rows, rows_per_batch

_BATCHES_AT_ONCE = 8
_IMAGES_AT_ONCE = 2048


def with_features(spec: NetworkSpec, arrays: dict[str, Any], dataset: Dataset, rows: np.ndarray) -> Dataset:
    """A dataset whose `take` gives the `Features` of these rows in place of their images."""
    if cases := dataset.cases:
        wanted = np.append(cases.of(rows), cases.covers(np.zeros(1, int)))  # as in `_hashes`
        found = replace(cases, images=with_features(spec, arrays, cases.images, wanted))
        return giving(replace(dataset, cases=found), lambda some: found.images.take(found.covers(some)))
    images, path = image_part(dataset), _place(spec, arrays, dataset)
    hashes, known = _hashes(images, rows), _read(path)
    if len(new := np.array([row for row, name in hashes.items() if name not in known])):
        writable(path.parent)
        forward = functools.partial(features_of, spec.of_backbone())
        step, on_device = _BATCHES_AT_ONCE * rows_per_batch(images), jax.device_put(backbone_of(arrays))
        for some in progress_bar(np.split(new, range(step, len(new), step)), desc="Features", leave=False):
            found = apply_to_rows(forward, on_device, images, some)
            known |= zip(map(hashes.get, some), zip(*found, strict=True), strict=True)
        pooled, early = zip(*known.values(), strict=True)
        np.savez(content := io.BytesIO(), hashes=list(known), pooled=pooled, early=early)
        write_bytes(path, content.getvalue())
    return _taking(dataset, {row: known[name] for row, name in hashes.items()})


def of_rows(spec: NetworkSpec, arrays: dict[str, Any], dataset: Dataset, rows: np.ndarray) -> Features:
    """What the dense layer sees of these images or cases. The dataset may be one `with_features`."""
    if not dataset.cases:
        return _of_images(spec, arrays, image_part(dataset), rows)
    return _of_cases(spec, arrays, dataset, rows)[0]


def cached_rows(spec: NetworkSpec, arrays: dict[str, Any], dataset: Dataset, rows: np.ndarray) -> Features:
    """As `of_rows`, through the cache."""
    return of_rows(spec, arrays, with_features(spec, arrays, dataset, rows), rows)


def for_grading(members: Sequence[Fitted], dataset: Dataset, rows: np.ndarray) -> Dataset:
    """A dataset whose `take` gives what these fits' `apply` takes: for cases, their pooled features.

    Its cases have their `attention` then. That of an ensemble is its members' mean.
    """
    if not dataset.cases:
        return dataset
    each, weights = zip(*(_of_cases(spec, arrays, dataset, rows) for spec, arrays in members), strict=True)
    attention = np.empty(len(dataset), object)
    attention[rows] = np.fromiter((np.mean(own, axis=0) for own in zip(*weights, strict=True)), object)
    dataset = replace(dataset, cases=replace(dataset.cases, attention=attention))
    return _of_members(dataset, rows, each)


def shortcut(members: Sequence[Fitted], dataset: Dataset, rows: np.ndarray) -> Dataset:
    """As `for_grading`, but always with features, so that one program of the network serves every use.

    It takes those that a fit has cached, and writes nothing.
    """
    if (dataset := _with_known(members, dataset, rows)).cases:
        return for_grading(members, dataset, rows)
    networks = members[: 1 if members[0].spec.frozen else None]
    return _of_members(
        dataset, rows, tuple(of_rows(spec, arrays, dataset, rows) for spec, arrays in networks)
    )


def embed(members: Sequence[Fitted], dataset: Dataset) -> np.ndarray:
    """The pooled features of one plain view. An ensemble's networks lie side by side, if they differ."""
    alike = members[0].spec.frozen and "attention" not in members[0].arrays
    return np.hstack(
        [
            of_rows(replace(spec, views=()), arrays, dataset, np.arange(len(dataset))).pooled
            for spec, arrays in members[: 1 if alike else None]
        ]
    )


def _of_members(dataset: Dataset, rows: np.ndarray, each: tuple[Features, ...]) -> Dataset:
    found, places = each[0] if len(each) == 1 else ByMember(each), np.zeros(len(dataset), int)
    places[rows] = np.arange(len(rows))
    return giving(dataset, lambda some: jax.tree.map(lambda array: array[places[some]], found))


def _of_images(spec: NetworkSpec, arrays: dict[str, Any], images: Dataset, rows: np.ndarray) -> Features:
    if isinstance(images.take(rows[:1]), Features):
        return images.take(rows)
    forward = functools.partial(features_of, spec.of_backbone())
    return apply_to_rows(forward, backbone_of(arrays), images, rows)


def _of_cases(
    spec: NetworkSpec, arrays: dict[str, Any], dataset: Dataset, rows: np.ndarray
) -> tuple[Features, list[np.ndarray]]:
    """The cases' features, and their images' weights. Thousands are added up, so that is in float64."""
    assert dataset.cases
    cases, sizes, pooled = dataset.cases, dataset.cases.sizes, []
    attention = jax.device_get(arrays.get("attention"))
    turns = np.split(rows, 1 + np.flatnonzero(np.diff(np.cumsum(sizes[rows]) // _IMAGES_AT_ONCE)))
    for some in progress_bar(turns, desc="Cases", leave=False, delay=2):
        found, ends = _of_images(spec, arrays, cases.images, cases.of(some)), np.cumsum(sizes[some])[:-1]
        each = map(Features, *(np.split(array.astype(float), ends) for array in found))
        pooled += [pool(attention, features) for features in each]
    return _stacked([features for features, _ in pooled], found.pooled.dtype), [own for _, own in pooled]


def _with_known(members: Sequence[Fitted], dataset: Dataset, rows: np.ndarray) -> Dataset:
    """As `with_features` if a fit has cached all these rows, and else `dataset`."""
    spec, arrays = members[0]
    if not spec.frozen:
        return dataset
    if cases := dataset.cases:
        images = _with_known(members, cases.images, cases.of(rows))
        if images is cases.images and len(members) > 1:  # they share the network
            wanted = np.union1d(cases.of(rows), 0)
            found = _of_images(spec, arrays, images, wanted)
            images = _taking(images, dict(zip(wanted, zip(*found, strict=True), strict=True)))
        return replace(dataset, cases=replace(cases, images=images))
    if not (known := _read(_place(spec, arrays, dataset))):
        return dataset
    hashes = _hashes(image_part(dataset), rows)
    if not known.keys() >= set(hashes.values()):
        return dataset
    return _taking(dataset, {row: known[name] for row, name in hashes.items()})


def _place(spec: NetworkSpec, arrays: dict[str, Any], dataset: Dataset) -> Path:
    weights = jax.tree.leaves(jax.device_get(backbone_of(arrays)))
    return cache_folder() / "features" / digest(spec.of_backbone(), dataset.digest, *weights)


def _hashes(images: Dataset, rows: np.ndarray) -> dict[int, str]:
    """Of the pixels as the network gets them, since one file can be read in many ways."""
    rows = np.union1d(rows, 0)  # `rows_per_batch` looks at the first
    return {int(row): digest(images.take(np.array([row]))) for row in rows}


def _read(path: Path) -> dict[Any, Any]:
    def read() -> dict[str, Any]:
        with np.load(path) as file:
            return dict(
                zip(file["hashes"].tolist(), zip(file["pooled"], file["early"], strict=True), strict=True)
            )

    return if_sound(read) or {}


def _stacked(rows: Sequence[Any], dtype: Any = None) -> Features:
    return Features(*(np.stack(arrays, dtype=dtype) for arrays in zip(*rows, strict=True)))


def _taking(dataset: Dataset, by_row: dict[int, Any]) -> Dataset:
    return giving(dataset, lambda rows: _stacked([by_row[row] for row in rows]))


def giving(dataset: Dataset, images: Any) -> Dataset:
    """`images` maps rows to what stands in for their images."""
    if image_part(dataset) is dataset:
        return replace(dataset, take=images)
    return replace(dataset, take=lambda rows: with_image(dataset.take(rows), images(rows)))
