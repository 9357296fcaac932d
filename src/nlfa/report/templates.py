"""Fills a page's template. Whatever a user wrote is escaped."""

from collections.abc import Iterable
from typing import Any

import jinja2

from nlfa import __version__
from nlfa.report import words
from nlfa.wording import counted, percent


def rendered(name: str, title: str, notes: Iterable[str], /, **values: Any) -> str:
    """`notes` are the warnings to show."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nlfa.report", "."), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters.update(counted=counted, percent=percent, number=words.number)
    template = environment.get_template(name)
    page = template.render(title=title, version=__version__, notes=list(dict.fromkeys(notes)), **values)
    return page.encode(errors="replace").decode()  # a file's name may hold bytes that are not text
