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
    """Puts an apostrophe before such text. When `rewriting` a text file, its own cells are only noted."""

    rewriting: bool = False
    first_escaped: str | None = None
    first_kept: str | None = None

    def __call__(
        self, text: pa.Array, among: np.ndarray | bool = True, new: np.ndarray | bool = False
    ) -> pa.Array:
        """Looks only `among` these cells. Those that are `new` did not stand there in the input."""
        risky = matches(text, _FORMULA) & among
        if risky.any():
            risky &= ~matches(pc.utf8_trim_whitespace(text), _HARMLESS)
        escaped = risky & new if self.rewriting else risky
        if (kept := risky & ~escaped).any():
            self.first_kept = self.first_kept or text[int(kept.argmax())].as_py()
        if not escaped.any():
            return text
        self.first_escaped = self.first_escaped or text[int(escaped.argmax())].as_py()
        return pc.if_else(escaped, pc.utf8_replace_slice(text, 0, 0, "'"), text)

    @property
    def warnings(self) -> list[str]:
        endings = (
            (self.first_escaped, ", so it was written with a leading apostrophe."),
            (self.first_kept, ". It was kept as in the input; an .xlsx output stores it as text."),
        )
        return [
            f"A spreadsheet would take text such as {shown(text)} for a formula{ending}"
            for text, ending in endings
            if text is not None
        ]
