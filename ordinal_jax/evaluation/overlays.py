"""Arrays that are stored apart from a fit's others, and how they are put together again."""

from typing import Any

STAND_IN = "stand_in"
"""A fit that also learned from its held-out rows gives, under this key, its arrays that differ without them.

They answer for those rows, and stay in the run's private half.
"""
SHARED = "shared"
"""Among an ensemble's arrays, those that its members have in common."""


def overlaid(arrays: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    """
    >>> overlaid({"a": {"b": 1, "c": 2}}, {"a": {"c": 3}, "d": 4})
    {'a': {'b': 1, 'c': 3}, 'd': 4}
    """
    return arrays | {
        name: overlaid(arrays.get(name, {}), part) if isinstance(part, dict) else part
        for name, part in others.items()
    }


def member_arrays(arrays: dict[str, Any], number: int) -> dict[str, Any]:
    """Of one member of an ensemble."""
    return overlaid(arrays.get(SHARED, {}), arrays.get(str(number), {}))


def unseeing(arrays: dict[str, Any]) -> dict[str, Any]:
    """A model's arrays as they were before it learned from its validation and calibration rows, if it did."""
    return overlaid(arrays, {"fit": arrays.get(STAND_IN, {})})
