"""Fills a page's template. Whatever a user wrote is escaped."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

import jinja2

from nlfa import __version__
from nlfa.report import words
from nlfa.wording import counted, percent

SCRIPTS = "tables.js", "map.js"


def script() -> dict[str, str]:
    """The page's one script, and the hash by which its security policy lets no other run."""
    parts = (files("nlfa.report").joinpath(name).read_text("utf-8") for name in SCRIPTS)
    code = "\n".join(['"use strict";', *parts])
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return {"script": code, "script_hash": f"sha256-{digest}"}


def rendered(name: str, title: str, notes: Iterable[str], /, **values: Any) -> str:
    """`notes` are the warnings to show."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nlfa.report", "."), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
    )  # fmt: skip
    environment.filters.update(counted=counted, percent=percent, number=words.number, decimals=words.decimals)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    template = environment.get_template(name)
    page = template.render(title=title, version=__version__, notes=list(dict.fromkeys(notes)), **values)
    return page.encode(errors="replace").decode()  # a file's name may hold bytes that are not text
