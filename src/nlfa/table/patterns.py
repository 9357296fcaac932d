"""A pattern by the user's columns, and what it is by the network's."""

from dataclasses import dataclass

import numpy as np

from nlfa.messages import listed
from nlfa.psychometrics.patterns import unidentified_factors
from nlfa.table.observed import MOST_TESTED
from nlfa.table.scaling import CONSTANT, EMPTY
from nlfa.table.schema import Schema


class PatternError(ValueError):
    """A pattern cannot be fitted. The message reads on from the word "pattern"."""

    def __str__(self) -> str:
        return f"pattern {self.args[0]}"


@dataclass(frozen=True)
class Pattern:
    factors: tuple[str, ...]
    names: list[str]  # of the user's columns, as messages give them
    named: np.ndarray  # (factors, user's columns)

    def __post_init__(self) -> None:
        if (count := int(self.named.any(0).sum())) > MOST_TESTED:
            raise PatternError(f"names {count:,} columns; the limit is {MOST_TESTED}.")
        for k, own in enumerate(self.named):
            if own.sum() < 2:
                raise PatternError(
                    f"cannot be identified: {self.factors[k]!r} needs at least two columns, or it cannot be "
                    "told from a column's noise."
                )
            if twins := [
                name
                for name, other in zip(self.factors[:k], self.named, strict=False)
                if (own == other).all()
            ]:
                raise PatternError(
                    f"cannot be identified: {twins[0]!r} and {self.factors[k]!r} name the same columns."
                )
        if len(loose := np.flatnonzero(unidentified_factors(self.named))):
            raise PatternError(
                f"cannot be identified: other loadings on {listed([repr(self.factors[k]) for k in loose])} "
                "would fit any table equally well. A factor needs three columns of its own, or two if it "
                "correlates with another; one whose columns are a part of another's correlates with none."
            )

    def of_network(self, schema: Schema) -> np.ndarray:
        """(factors, the network's columns). All the levels of a category load alike."""
        for j in np.flatnonzero(self.named.any(0)).tolist():
            if j not in schema.model_owners[: schema.D]:
                raise PatternError(
                    f"names {self.names[j]}, which {self._fate(schema, j)}, and so cannot load."
                )
        return self.named[:, schema.model_owners[: schema.D]]

    def _fate(self, schema: Schema, j: int) -> str:
        column = schema.columns[j]
        if column.known:
            return "is constant within the groups" if column.shared else "is a covariate"
        if column.formula:
            return "is computed from other columns"
        source = schema.scaling.source[schema.firsts[j]] if column.width else EMPTY
        if source >= 0:
            return f"is a copy of {self.names[schema.model_owners[source]]}"
        return "is constant" if source == CONSTANT else "is empty"
