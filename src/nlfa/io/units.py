"""Numbers that carry a unit, such as $1,200, 12% or 5 kg."""

import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

_SAMPLE = 2000  # cells from the top of a column that must agree on the unit
_CURRENCY = "[$€£¥₹₩]"
# A single letter that touches its number is more often a code (4B) or a multiplier (3k) than a unit.
_AFTER = rf"\s?(?:[%‰°]|{_CURRENCY})|\s[^\W\d_]|\s?(?:°|[^\W\d_])(?:[^\W\d_]|[/°]){{1,7}}"
_DIGITS = "[0-9](?:[0-9.,' \u00a0\u202f]*[0-9])?(?:[eE][-+]?[0-9]+)?"
_QUANTITY = re.compile(rf"[-+\u2212(]?({_CURRENCY}\s?)?[-+\u2212]?[.,]?{_DIGITS}({_AFTER})?\)?")


class Unit(NamedTuple):
    """What stands before and after each number of a column, with any space."""

    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.before.strip()} {self.after.strip()}".strip()

    def remove(self, text: pa.Array) -> pa.Array:
        """Trimmed cells without the unit. A bare number may be in another one, so it becomes empty."""
        before, after = (rf"\Q{part.strip()}\E\s*" if part else "" for part in self)
        text = pc.replace_substring_regex(text, "[\u00a0\u202f]", " ")
        pattern = rf"^([-+\x{{2212}}(]?){before}(.*[0-9])\s*{after}(\)?)$"
        found = pc.or_(pc.match_substring_regex(text, pattern), pc.equal(text, "0"))
        return pc.if_else(found, pc.replace_substring_regex(text, pattern, r"\1\2\3"), "")

    def add(self, text: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(text, "^(-?)(.+)$", rf"\1{self.before}\2{self.after}")


def unit_of(labels: pa.Array) -> Unit | None:
    """The unit of a column of trimmed text, if most cells are numbers and all but zeros have that unit."""
    cells = labels.drop_null()[:_SAMPLE]
    units: dict[str, Unit] = {}
    words = 0
    for cell in cells:
        found = _QUANTITY.fullmatch(cell.as_py())
        if not found:
            words += 1
        elif found[0] != "0":
            unit = Unit(*found.groups(""))
            units.setdefault(str(unit), unit)
        if "" in units or len(units) > 1 or 2 * words >= len(cells):
            return None
    return next(iter(units.values()), None)
