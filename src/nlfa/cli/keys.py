"""The columns that are no features: those of --time, --series, --groups and --weights."""

import re
from argparse import Namespace
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from nlfa.cli import stamps
from nlfa.cli.console import CommandError, Console
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.io.table import Table

PARAMETERS = "time", "series", "groups", "weights"
MOST_CELLS, MOST_COLUMNS = 1 << 24, 100  # of a table whose IDs are tried as groups
FEWEST_GROUPS, PLAIN_SHARE, CHANCE = (
    8,
    0.05,
    1e-6,
)  # a plain effect: so much of a column's variance, so surely
_UNIT = re.compile(
    r"(school|class|subject|patient|participant|person|household|family|clinic|hospital|site|cluster|firm"
    r"|company|animal|litter|machine)[ _.-]?(id|no|nr|code|number)?"
)


def asked(table: Table, arguments: Namespace, measured: Collection[str], console: Console) -> dict[str, Any]:
    """The estimator's parameters, as the file spells them. SPSS's weight counts unless it is `measured`."""
    found: dict[str, Any] = {name: getattr(arguments, name, None) for name in PARAMETERS}
    if found["series"] is not None and name_key(found["series"]) == name_key(table.source.tags or ""):
        found["series"] = None  # its series are columns now
    if found["series"] is not None and not found["time"]:
        raise CommandError("--series tells apart series in time, so it needs --time.")
    for name in (
        name for name, role in table.source.roles.items() if role == "weight" and name not in measured
    ):
        if found["weights"] is None and "weights" in arguments and not found["time"]:
            found["weights"] = name
        elif found["weights"] is None:
            console.warn(
                f"Column {shown(name)} is the file's weight, which is not applied in time or by a monitor."
            )
    if isinstance(found["time"], str):
        found["time"] = "+".join(stamps.parts(table, found["time"]))
    found |= {name: table.column(found[name]).name for name in PARAMETERS[1:] if found[name] is not None}
    return {name: value for name, value in found.items() if value}


def of_model(model: Any, table: Table) -> dict[str, Any]:
    """The same for a fitted one, which can do without its weights."""
    found = {name: getattr(model, name, None) for name in PARAMETERS}
    if name_key(found["weights"] or "") not in map(name_key, table.names()):
        found["weights"] = None
    return {name: value for name, value in found.items() if value}


def cells(table: Table, keys: Mapping[str, Any]) -> pd.DataFrame:
    """Of a table that is one batch, under the names that the estimator has for them."""
    found, rows = stamps.keys(table, keys.get("time"), keys.get("series")), next(table.batches())
    if (name := keys.get("groups")) and name not in found:
        found[name] = rows.labels(name)
    if name := keys.get("weights"):
        if not table.column(name).numeric:
            raise CommandError(f"--weights: column {shown(name)} does not hold numbers.")
        weights = rows.numbers([name])[:, 0]
        if table.source.roles.get(table.column(name).name) == "weight":  # SPSS leaves such cases out
            weights = np.fmax(weights, 0)
        if (bad := ~(weights >= 0)).any():
            where = f"column {shown(name)}, {table.where(int(bad.argmax()))},"
            raise CommandError(f"--weights: {where} is no number from 0 up. A weight of 0 leaves a row out.")
        found[name] = weights
    return found


def plain_groups(table: Table, taken: Collection[str]) -> str | None:
    """The column of IDs that repeat and most plainly go with the numbers, if there is one."""
    candidates = [
        column.name
        for column in table.columns
        if column.name not in taken
        and (
            column.kind in ("id", "text")
            or (_UNIT.fullmatch(column.name.lower()) and not (column.decimals or column.holes))
        )
    ]
    if not candidates or table.n_rows * len(table.columns) > MOST_CELLS or len(table.columns) > MOST_COLUMNS:
        return None
    rows, names = (
        next(table.whole().batches()),
        [name for name in table.measurements if name not in candidates],
    )
    ranks = pd.DataFrame(rows.numbers(names)).rank()
    shares = {name: _between_share(ranks, pd.Series(rows.labels(name))) for name in candidates}
    return best if shares[best := max(shares, key=shares.__getitem__)] > PLAIN_SHARE else None


def _between_share(values: pd.DataFrame, labels: pd.Series) -> float:
    """The mean intraclass correlation of the columns in which it is beyond chance."""
    if not FEWEST_GROUPS <= labels.nunique() <= labels.count() / 1.5:
        return 0.0
    values = values[labels.notna()]
    groups = values.groupby(labels)
    n, G = values.count(), (groups.count() > 0).sum()
    within = ((values - groups.transform("mean")) ** 2).sum()
    ratios = (values.var(ddof=0) * n - within) / (G - 1) / ((within + 1e-9) / (n - G))
    sure = fdtrc(G - 1, n - G, ratios) < CHANCE
    return float(((ratios - 1) / (ratios + n / G - 1))[sure].mean()) if sure.any() else 0.0
