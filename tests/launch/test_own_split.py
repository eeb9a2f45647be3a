"""What a run does with the split that the data brings, and what it says of that."""

import numpy as np
import pytest

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.runs import settings, splitting

IDS = np.arange(140).astype(str)


def cut(second="validation", **options):
    parts = np.repeat(["train", second, "test"], [100, 20, 20])
    labels = np.arange(140) % 2
    dataset = Dataset(
        ids=IDS, groups=IDS, labels=labels, classes=("a", "b"), take=None, source=None, digest="", parts=parts
    )
    chosen = settings.resolve({"method": "ce", "dataset": "images", **options})
    _, splits = splitting.cut(dataset, chosen)
    return list(map(len, splits[0])), " ".join(splitting.split_notes(dataset, splits, chosen))


@pytest.mark.parametrize("options", [{"calibration_rows": "validation"}, {"intervals": "none"}])
def test_it_can_be_kept_whole(options):
    assert cut(**options) == ([100, 20, 0, 20], "")


@pytest.mark.parametrize(
    ("options", "sizes", "words"),
    [
        ({}, [90, 20, 10, 20], "10 of your training rows do not train"),
        ({"fold": "all"}, [108, 20, 12, 0], "of your test rows"),
        ({"holdout": False}, [120, 0, 0, 20], "also trains on 20 of your validation rows"),
        ({"second": "test", "intervals": "none"}, [90, 10, 0, 40], "so 10 training rows are held out"),
    ],
)
def test_each_departure_is_said(options, sizes, words):
    found, notes = cut(**options)
    assert found == sizes and words in notes
