"""Where results go, and under which column names."""

import errno
import json
import os
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nlfa import __version__
from nlfa.cli.console import CommandError, Console
from nlfa.cli.tables import following
from nlfa.io.atomic import replacing, replacing_all, target_of
from nlfa.io.cells import as_text
from nlfa.io.h5ad import is_h5ad
from nlfa.io.names import name_key
from nlfa.io.options import shown
from nlfa.io.sheet_writing import check_text
from nlfa.io.table import Batch, Table
from nlfa.io.writing import output_format, write_table
from nlfa.io.written import typed

Columns = Mapping[str, Any]


def check_outputs(arguments: Namespace, paths: Sequence[Path], option: str = "--out") -> None:
    """Before any long work, refuses paths that cannot be written or that the command reads."""
    inputs = [getattr(arguments, name, None) for name in ("file", "model", "future")]
    inputs += getattr(arguments, "files", [])
    for path in paths:
        target = target_of(path)
        for given in inputs:
            if given and given.exists() and target.exists() and target.samefile(given):
                raise CommandError(f"the output would overwrite {given}. Give another {option}.")
        folder = next(parent for parent in target.parents if parent.exists())
        with _blaming(getattr(arguments, option[2:])):
            if not folder.is_dir():
                raise NotADirectoryError(errno.ENOTDIR, "A file stands where a folder is needed")
            tempfile.TemporaryFile(dir=folder).close()


def check_table_output(arguments: Namespace) -> None:
    check_outputs(arguments, [arguments.out])
    if arguments.run[1] != "transform" or not is_h5ad(arguments.out):
        output_format(arguments.out)
    elif not is_h5ad(arguments.file):
        raise CommandError(
            f"{arguments.out} would be a copy of an AnnData file, and {arguments.file} is none."
        )


def check_report(arguments: Namespace) -> None:
    if arguments.report is not None:
        check_outputs(arguments, [arguments.report], "--report")
        if arguments.report.suffix.lower() not in (".html", ".htm"):
            raise CommandError(f"{arguments.report}: the name of a report must end in .html.")


def check_room(path: Path, table: Table, n_columns: int = 0) -> None:
    """Before any long work, refuses a workbook that could not hold the table's rows, columns or text."""
    if output_format(path, table.n_rows, n_columns) == ".xlsx":
        check_text(table.names())
        labels = [column.name for column in table.columns if not column.measured]
        for batch in table.batches():
            for name in labels:
                check_text(as_text(typed(batch.original(name))).drop_null().to_pylist())


@contextmanager
def publishing(folder: Path, names: Sequence[str], *others: Path) -> Iterator[dict[str, Path]]:
    """Temporary paths by name. They appear in `folder` together if the block succeeds, else not at all.

    So do the `others`, last, whose names are their whole paths.
    """
    targets = [*(folder / name for name in names), *others]
    with _making(folder), _blaming(folder), replacing_all(targets) as temporaries:
        yield dict(zip([*names, *(str(path.absolute()) for path in others)], temporaries, strict=True))


def publish_table(
    path: Path, batches: Iterator[Columns], console: Console, like: Table | None = None, stored: Any = None
) -> None:
    """Writes a table, in the manner of the file that `like` came from if it is a copy of that.

    `stored` gives the dates that some of its text stands for in a workbook.
    """
    dialect = like.dialect if like and like.source.dialect else None
    notes = (like.schema, like.source.stored, like.title) if like else (None, stored)
    with _making(path.parent), _blaming(path):
        console.warn(*write_table(path, batches, dialect, *notes))


def publish_report(path: Path, page: str) -> None:
    with _making(path.parent), _blaming(path), replacing(path) as temporary:
        temporary.write_text(page, "utf-8")


def write_summary(path: Path, facts: dict[str, Any], arguments: Namespace, console: Console) -> None:
    summary = facts | {"seed": arguments.seed, "warnings": console.warnings, "version": __version__}
    path.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")


@contextmanager
def _making(folder: Path) -> Iterator[None]:
    """Creates a folder, and takes it away again if the block fails."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for path in new:
            with suppress(OSError):
                path.rmdir()
        raise


@contextmanager
def _blaming(out: Path) -> Iterator[None]:
    """Names the user's path in an error, not a temporary one."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or (os.strerror(error.errno) if error.errno else error)
        raise CommandError(f"{out} cannot be written: {reason}. No file was changed.") from error


def unused(name: str, suffix: str, taken: set[str]) -> str:
    """`name`, with `suffix` added until its key is not in `taken`, which then gains it."""
    while name_key(name) in taken:
        name += suffix
    taken.add(name_key(name))
    return name


def carried_names(names: Sequence[str], results: Sequence[str], console: Console) -> dict[str, str]:
    """What each input column is called beside `results`, whose names stay fixed for the sake of scripts."""
    reserved = {name_key(name) for name in results}
    taken, found = reserved | {name_key(name) for name in names}, {}
    for name in names:
        found[name] = unused(name, "_input", taken) if name_key(name) in reserved else name
        if found[name] != name:
            console.warn(
                f"Column {shown(name)} has a result's name, and was written as {shown(found[name])}."
            )
    return found


def with_labels(
    table: Table, batch: Batch, used: Sequence[str], results: Columns, console: Console
) -> Columns:
    """A batch's results, after the columns that are not `used`."""
    skipped = set(used)
    names = carried_names([name for name in table.names() if name not in skipped], list(results), console)
    return {table.heading(new): batch.carried(old) for old, new in names.items()} | dict(results)


def beside_labels(
    table: Table, used: Sequence[str], results: Callable[[Batch], Columns], console: Console
) -> Iterator[Columns]:
    """The same for every batch of the table."""
    for batch in following(table, console):
        yield with_labels(table, batch, used, results(batch), console) or {"row": batch.rows + 1}
