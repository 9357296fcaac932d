"""Writes api.md from the docstrings of everything that `nlfa` and `nlfa.plot` export. Run by `make docs`."""

import inspect
import re
from pathlib import Path

import nlfa

PAGE = Path(__file__).with_name("api.md")
HEAD = "# API reference\n\n`make docs` writes this page from the docstrings. Edit those, not this."
# The NumPy sections whose entries are "name : type" with an indented description.
LISTS = {"Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns", "See Also"}


def public(home=nlfa):
    """Yields (dotted name, object). Members that a class inherits from other packages are left out."""
    for name in home.__all__:
        thing = getattr(home, name)
        yield f"{home.__name__}.{name}", thing
        if inspect.ismodule(thing):
            yield from public(thing)
        elif inspect.isclass(thing):
            ours = (base for base in thing.__mro__ if base.__module__.startswith("nlfa."))
            for member in sorted({member for base in ours for member in vars(base) if member[0] != "_"}):
                found = getattr(thing, member)
                if inspect.isroutine(found) or (isinstance(found, property) and found.__doc__):
                    yield f"{home.__name__}.{name}.{member}", found


def _signature(name, thing):
    """Without annotations: the docstring gives types and shapes in words."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name != "self"
    ]
    return f"`{name.rpartition('.')[2]}{inspect.Signature(parameters)}`"


def _entry(text):
    head, *description = text.splitlines()
    name, _, kind = head.partition(" : ")
    line = f"- `{name}`" + (f" ({kind})" if kind else "")
    return f"{line}: {' '.join(' '.join(description).split())}" if description else line


def markdown(docstring):
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(sections[::2], map(str.strip, sections[1::2]), strict=True):
        if title in LISTS:
            body = "\n".join(map(_entry, re.split(r"\n+(?=\S)", body)))
        elif title == "Examples":
            body = re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", body, flags=re.MULTILINE)
        parts += [f"**{title}**", body]
    return parts


def page():
    parts = [HEAD]
    for name, thing in public():
        parts.append(f"{'#' * (1 + name.count('.'))} {name}")
        if inspect.isroutine(thing) or (inspect.isclass(thing) and not issubclass(thing, Exception)):
            parts.append(_signature(name, thing))
        parts += markdown(inspect.getdoc(thing) or "")
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
