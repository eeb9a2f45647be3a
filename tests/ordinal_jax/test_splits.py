import numpy as np
import pytest

from ordinal_jax.data.dataset import Dataset
from ordinal_jax.data.protocols import apply_protocol
from ordinal_jax.data.splits import make_split
from ordinal_jax.errors import InputError
from ordinal_jax.options import SplitOptions


def dataset(rows=600, groups=200, seed=0, **fields):
    random = np.random.default_rng(seed)
    return Dataset(
        ids=np.arange(rows).astype(str),
        groups=random.integers(groups, size=rows).astype(str),
        labels=random.choice(3, rows, p=[0.5, 0.35, 0.15]),
        classes=("a", "b", "c"),
        take=lambda rows: rows,
        source={},
        digest="",
        **fields,
    )


@pytest.mark.parametrize(("rows", "groups"), [(400, 90), (600, 10**9), (9000, 4000)])
def test_folds_keep_groups_whole_balance_the_classes_and_test_every_row_once(rows, groups):
    data = dataset(rows, groups, seed=rows)
    splits = [make_split(data, SplitOptions(fold=str(fold))) for fold in range(5)]
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(rows))
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(rows))
        assert sum(len(set(data.groups[part])) for part in split) == len(set(data.groups))
        np.testing.assert_allclose([len(part) / rows for part in split], [0.64, 0.08, 0.08, 0.2], atol=0.025)
        shares = np.bincount(data.labels[split.test]) / len(split.test)
        np.testing.assert_allclose(shares, np.bincount(data.labels) / rows, atol=0.04)


def test_only_the_split_seed_and_the_kind_of_split_move_the_test_rows():
    data = dataset()
    usual = make_split(data, SplitOptions())
    for options in ({"holdout": False}, {"train_rows": 50}, {"score": "validation"}):
        assert np.array_equal(make_split(data, SplitOptions(**options)).test, usual.test)
    assert not np.array_equal(make_split(data, SplitOptions(split_seed=1)).test, usual.test)
    leaky = make_split(data, SplitOptions(split="random"))
    assert set(data.groups[leaky.train]) & set(data.groups[leaky.test])
    assert not len(make_split(data, SplitOptions(fold="all")).test)


def test_train_rows_counts_the_rows_that_choose_the_model_too():
    split = make_split(dataset(), SplitOptions(train_rows=90))
    assert len(split.train) + len(split.validation) == 90
    with pytest.raises(InputError, match="`train_rows=900"):
        make_split(dataset(), SplitOptions(train_rows=900))


def test_a_users_split_is_kept_and_completed():
    parts = np.repeat(["train", "validation", "test"], [400, 100, 100])
    split = make_split(dataset(parts=parts), SplitOptions())
    assert (split.validation.tolist(), split.test.tolist()) == (list(range(400, 500)), list(range(500, 600)))
    assert 30 < len(split.calibration) < 50


def test_the_protocols_share_their_folds():
    data = dataset()
    whole = make_split(data, SplitOptions())
    ends = whole.test[data.labels[whole.test] != 1]
    _, three_two = apply_protocol(data, whole, "3-2")
    assert np.array_equal(three_two.train, whole.train) and np.array_equal(three_two.test, ends)
    two, two_two = apply_protocol(data, whole, "2-2")
    assert two.classes == ("a", "c") and np.array_equal(two_two.test, ends)
    assert np.array_equal(2 * two.labels[two_two.train], data.labels[two_two.train])
