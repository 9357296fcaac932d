"""What the plots share: colours, bare axes, and labels that stay text."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from nlfa.wording import factor_names

BLUE, RED, GREY, PALE, INK = "#2b6cb0", "#c53030", "#a0aec0", "#e2e8f0", "#2d3748"
LONGEST_LABEL = 26  # characters; a longer name would squeeze its plot
SLANT = 50  # degrees, of the factors' names along an axis
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}  # for whatever a user wrote


def prepared(ax: Axes | None, *frame: str) -> Axes:
    """The axes to draw on, with only the named sides of their frame."""
    if ax is None:
        from matplotlib import pyplot  # slow to import, and it picks a backend

        ax = pyplot.subplots(layout="constrained")[1]
    for side, spine in ax.spines.items():
        spine.set(visible=side in frame, color=GREY)
    ax.tick_params(color=GREY, left="left" in frame, bottom="bottom" in frame)
    return ax


def without_factors(ax: Axes) -> Axes:
    ax.text(0.5, 0.5, "No factors were found", ha="center", va="center", transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def label(name: object) -> str:
    """One short printable line. A long name loses its middle, since names often differ only at the end."""
    text = " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())
    tail = LONGEST_LABEL // 3
    return text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - tail - 1]}…{text[-tail:]}"


def factor_name(model: Any, factor: int) -> str:
    return label(factor_names(model)[factor]) + (" (weak)" if model.weak_factors_[factor] else "")


def factor_ticks(ax: Axes, model: Any, factors: Sequence[int], marks: Sequence[str] = ()) -> None:
    """Labels the horizontal axis, on which the first factor stands at 0: by numbers, or by slanted names."""
    names = [
        name.removeprefix("factor ") if name == f"factor {k + 1}" else name
        for k, name in enumerate(factor_names(model))
    ]
    numbered = names == [str(k + 1) for k in range(len(names))]
    slant: dict[str, Any] = {} if numbered else {"rotation": SLANT, "ha": "right", "rotation_mode": "anchor"}
    texts = [label(names[k]) + (marks[k] if marks else "") for k in factors]
    ax.set_xticks(factors, texts, **slant, **AS_TEXT)


def legend(ax: Axes, handles: Iterable[Artist], names: list[str], **options: Any) -> None:
    # Matplotlib drops a label that starts with an underscore, so the names go in afterwards.
    box = ax.legend(list(handles), ["-"] * len(names), frameon=False, handletextpad=0.4, **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **AS_TEXT)
    box.get_title().set(**AS_TEXT)
