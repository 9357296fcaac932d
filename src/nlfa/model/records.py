"""Arithmetic on records of sums, and changes deep inside records."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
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


def rebuilt(record: Any, change: Callable[[Any], Any]) -> Any:
    """With `change(part)` in place of each dataclass inside dataclasses and tuples, the innermost first."""
    if isinstance(record, tuple):
        return getattr(record, "_make", tuple)(rebuilt(part, change) for part in record)
    if not is_dataclass(record) or isinstance(record, type):
        return record
    return change(
        replace(record, **{f.name: rebuilt(getattr(record, f.name), change) for f in fields(record)})
    )
