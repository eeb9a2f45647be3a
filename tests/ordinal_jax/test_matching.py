import pytest

from ordinal_jax.data.matching import match_ids
from ordinal_jax.errors import InputError


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("007", "7"),
        ("007", "7,0"),
        ("0", "0.00"),
        ("P1", "p1"),
        ("mild/a.png", r"C:\scans\Mild\a.png"),
        ("mild/a.png", "./mild/a.png"),
        ("mild/a.nii.gz", "a"),
        ("mild/007.dcm", "7"),
    ],
)
def test_another_spelling_is_the_same_id(one, other):
    assert match_ids([one, "x"], ["y", other]) == {one: other}
    assert match_ids([other], [one]) == {other: one}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("mild/a.png", "severe/a.png"),
        ("7.1", "7"),
        ("70", "7"),
        ("1.2.840.1", "1.2.840"),
        ("aa.png", "a.png"),
    ],
)
def test_other_ids_stay_apart(one, other):
    assert match_ids([one], [other]) == {}


def test_equal_ids_pair_before_alike_ones():
    assert match_ids(["7", "007"], ["007", "7"]) == {"7": "7", "007": "007"}


@pytest.mark.parametrize(("two", "one"), [(["07", "007"], "7"), (["a/1.png", "b/1.png"], "1.png")])
def test_an_id_that_could_be_either_of_two_is_refused(two, one):
    for sides in ((two, [one]), ([one], two)):
        with pytest.raises(InputError, match=f"'{one}' is ambiguous"):
            match_ids(*sides)
