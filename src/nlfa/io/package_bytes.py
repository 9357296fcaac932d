"""What pyreadstat neither reads nor writes: an SPSS file's weight variable, and some names in Stata's."""

import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_WEIGHT_INDEX, _HEADER_BYTES = 76, 176  # in an SPSS file
_STATA_NAME_BYTES = 129


@contextmanager
def mapped(path: Path, writing: bool = False) -> Iterator[mmap.mmap]:
    access = mmap.ACCESS_WRITE if writing else mmap.ACCESS_READ
    with path.open("r+b" if writing else "rb") as file, mmap.mmap(file.fileno(), 0, access=access) as data:
        yield data


def _weight_indices(data: mmap.mmap) -> tuple[str, list[int]]:
    """The byte order, and for each variable the number of its first record, by which a weight is named.

    Text takes a further record for every 8 bytes, and beyond 255 bytes further variables that nobody sees.
    """
    order, place, count, records = "<" if data[64] else ">", _HEADER_BYTES, 0, []
    while (record := struct.unpack_from(f"{order}6i8s", data, place))[0] == 2:
        (_, width, labelled, n_missing, _, _, name), place, count = record, place + 32, count + 1
        place += labelled and 4 + -(-struct.unpack_from(f"{order}i", data, place)[0] // 4) * 4
        place += 8 * abs(n_missing)
        records += [(count, name.rstrip())] * (width >= 0)
    widths, start = {}, data.find(struct.pack(f"{order}3i", 7, 14, 1), place)
    if start >= 0:
        text = data[start + 16 : start + 16 + struct.unpack_from(f"{order}i", data, start + 12)[0]]
        widths = {name: int(width) for name, width in re.findall(rb"([^\0\t=]+)=(\d+)", text)}
    indices, k = [], 0
    while k < len(records):
        indices.append(records[k][0])
        k += max(-(-widths.get(records[k][1], 0) // 252), 1)
    return order, indices


def weight_position(path: Path) -> int | None:
    """Among the variables of an SPSS file that pyreadstat has read."""
    with mapped(path) as data:
        if not any(data[_WEIGHT_INDEX : _WEIGHT_INDEX + 4]):
            return None
        order, indices = _weight_indices(data)
        (index,) = struct.unpack_from(f"{order}i", data, _WEIGHT_INDEX)
    return indices.index(index) if index in indices else None


def set_weight(path: Path, position: int) -> None:
    with mapped(path, writing=True) as data:
        order, indices = _weight_indices(data)
        struct.pack_into(f"{order}i", data, _WEIGHT_INDEX, indices[position])


def rename_in_dta(path: Path, names: list[str]) -> None:
    with mapped(path, writing=True) as data:
        (start,) = struct.unpack_from(
            "<Q", data, data.find(b"</header><map>") + len("</header><map>") + 3 * 8
        )
        block = b"".join(name.encode().ljust(_STATA_NAME_BYTES, b"\0") for name in names)
        data[start + len("<varnames>") : start + len("<varnames>") + len(block)] = block
