"""`nlfa clean`."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import pandas as pd

import nlfa
from nlfa.cli import outputs, tables
from nlfa.cli.console import CommandError, Console, aligned, figure
from nlfa.cli.features import Features, choose, column_lines, fit_to
from nlfa.cli.outputs import Columns
from nlfa.io.writing import output_format, write_table
from nlfa.wording import counted

PRINTED = 20


def clean(arguments: Namespace, console: Console) -> None:
    out = arguments.out
    outputs.check_table_output(arguments)
    log = arguments.log = arguments.log or out.with_name(f"{out.name[: -len(output_format(out))]}-log.csv")
    output_format(log)
    outputs.check_outputs(arguments, [log], "--log")
    if log.resolve() == out.resolve():
        raise CommandError("--log and --out name the same file.")
    features = choose(
        tables.read(arguments.file, arguments, console, ignore=arguments.exclude), arguments, console
    )
    table, parts = features.table, list[pd.DataFrame]()
    monitor = nlfa.Monitor(0.5)  # repair uses no limit, and any table can measure this one
    outputs.check_room(out, table)
    with console.placing(table.where):
        fit_to(monitor, features, features.frame(), arguments)
    with outputs.publishing(log.parent, [log.name]) as paths:
        outputs.publish_table(out, _repaired(monitor, features, parts, console), console, like=table)
        changes = pd.concat(parts)
        changes.insert(1, "line", np.array([table.line(row) for row in changes["row"]], int))
        console.warn(*write_table(paths[log.name], [dict(changes.assign(row=changes["row"] + 1).items())]))
    console.say(*column_lines(monitor, features, timed=False))
    shown = [
        (
            table.where(one.row),
            one.column,
            figure(one.old, 8),
            figure(one.new, 8),
            f"{one.chance:.0%}",
            one.reason,
        )
        for one in changes[:PRINTED].itertuples()
    ]
    console.say(*aligned(("where", "column", "old", "new", "sure", "reason"), shown) if shown else ())
    console.say(f"Replaced {counted(len(changes), 'cell')} and wrote {out}. Each is listed in {log}.")


def _repaired(
    monitor: nlfa.Monitor, features: Features, logs: list[pd.DataFrame], console: Console
) -> Iterator[Columns]:
    """The table, whose changes are added to `logs`."""
    table = features.table
    for batch in tables.following(table, console):
        log = monitor.repair(features.frame(batch), return_log=True)[1]
        cells = {name: batch.original(name) for name in table.names()}
        for name, own in log.groupby("column"):
            values = np.full(len(batch.rows), np.nan)
            values[own["row"]] = own["new"]
            cells[name] = batch.replaced(name, values, ~np.isnan(values))
        logs.append(log.assign(row=batch.rows[log["row"]], chance=log["chance"].round(4)))
        yield {table.heading(name): each for name, each in cells.items()}
