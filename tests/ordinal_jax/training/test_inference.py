import functools

import numpy as np
import pytest

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.training.inference import apply_to_rows


def dataset(count, width):
    values, ids = np.arange(count * width, dtype="f").reshape(count, width), np.arange(count).astype(str)
    rest = {"classes": ("a", "b"), "source": None, "digest": ""}
    return Dataset(ids=ids, groups=ids, labels=np.zeros(count, int), take=values.__getitem__, **rest)


@pytest.mark.parametrize(("width", "programs"), [(3, 1), (10_000, 3)])
def test_any_number_of_rows_is_served_by_a_few_programs(width, programs):
    traced = []

    def apply(place, arrays, inputs):
        traced.append(len(inputs))
        return {"first": arrays * inputs[:, place]}

    for count in (1, 2, 5, 8, 9, 33, 100, 513, 700):
        rows = np.random.default_rng(count).permutation(count)
        found = apply_to_rows(functools.partial(apply, 0), np.float32(2), dataset(count, width), rows)
        np.testing.assert_array_equal(found["first"], 2 * width * rows)
    assert len(traced) == programs
