"""Write files so that a reader sees the old one or the whole new one, never a part."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The end of the target's name that the temporary name keeps: the extension survives, and the
# whole stays under the usual limit of 255 bytes.
_KEPT_CHARACTERS = 50


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place if the block succeeds."""
    with replacing_all([path]) as (temporary,):
        yield temporary


@contextmanager
def replacing_all(paths: Iterable[str | os.PathLike[str]]) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`, and publish them once all are written.

    Each temporary file exists, is empty and has its target's extension. Any exception in the
    block, Ctrl-C included, removes them all and leaves older files as they were. A link is
    followed, and a file that is replaced keeps its permissions.
    """
    given = [Path(path) for path in paths]
    targets = [target_of(path) for path in given]
    temporaries = [t.with_name(f".{os.urandom(6).hex()}-{t.name[-_KEPT_CHARACTERS:]}") for t in targets]
    try:
        for path, target, temporary in zip(given, targets, temporaries, strict=True):
            try:
                temporary.touch(mode=0o600 if target.exists() else 0o666, exist_ok=False)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(path)) from None
        yield list(temporaries)
        for target, temporary in zip(targets, temporaries, strict=True):
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
        try:
            for target, temporary in zip(targets, temporaries, strict=True):
                temporary.replace(target)
        except KeyboardInterrupt:  # too late to go back, and old files must not be left among new ones
            for target, temporary in zip(targets, temporaries, strict=True):
                with suppress(FileNotFoundError):
                    temporary.replace(target)
            raise
    finally:
        for temporary in temporaries:
            with suppress(OSError):
                temporary.unlink()


def target_of(path: Path) -> Path:
    """The file that a write to `path` reaches. A rename must not displace a folder or a device."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a folder, not a file", str(path))
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "Not an ordinary file", str(path))
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    return Path(os.path.realpath(path))
