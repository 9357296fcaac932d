"""A terminal that closes in the middle of a write."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

HANG_UP_WHILE_WRITING = """
import signal, sys
from nlfa.cli import describing, main
from nlfa.io.atomic import replacing

def info(arguments, console):
    with replacing(arguments.model) as temporary:
        temporary.write_text("new")
        signal.raise_signal(signal.SIGHUP)

describing.info = info
sys.exit(main(["info", "out.csv"]))
"""


@pytest.mark.parametrize(
    ("handler", "code", "content"),
    [("SIG_DFL", 130, "older"), pytest.param("SIG_IGN", 0, "new", id="nohup")],
)
def test_a_hangup_leaves_no_temporary_file(tmp_path, handler, code, content):
    (tmp_path / "out.csv").write_text("older")
    done = subprocess.run(
        [sys.executable, "-c", HANG_UP_WHILE_WRITING],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, getattr(signal, handler)),
    )
    assert done.returncode == code
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": content}
