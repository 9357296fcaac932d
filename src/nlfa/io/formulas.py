"""Text that a spreadsheet would run as a formula when it opens a text file."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nlfa.io.cells import NUMBER, matches
from nlfa.io.options import shown

_FORMULA = r"^\s*[-+=@]"
_HARMLESS = "|".join([*NUMBER.values(), "^[-+]+$"])


@dataclass
class Guard:
    """Puts an apostrophe before such text, or if not `active` only takes note of it."""

    active: bool = True
    first: str | None = None

    def __call__(self, text: pa.Array, among: np.ndarray | bool = True) -> pa.Array:
        risky = matches(text, _FORMULA) & among
        if risky.any():
            risky &= ~matches(pc.utf8_trim_whitespace(text), _HARMLESS)
        if not risky.any():
            return text
        self.first = self.first or text[int(risky.argmax())].as_py()
        return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text) if self.active else text

    @property
    def warnings(self) -> list[str]:
        if self.first is None:
            return []
        start = f"A spreadsheet would take text such as {shown(self.first)} for a formula"
        if self.active:
            return [f"{start}, so it was written with a leading apostrophe."]
        return [f"{start}. It was kept as in the input; an .xlsx output stores it as text."]
