"""Arithmetic on records of sums."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

T = TypeVar("T")


def weighted_sum(first: T, weight: float, second: T | None = None, other_weight: float = 0.0) -> T:
    """`weight * first + other_weight * second`, field by field, for dataclasses of arrays and numbers."""
    a: Any = first
    if not is_dataclass(first):
        return weight * a if second is None else weight * a + other_weight * second  # type: ignore[operator]
    parts = (
        weighted_sum(getattr(a, f.name), weight, getattr(second, f.name, None), other_weight)
        for f in fields(a)
    )
    return type(a)(*parts)
