"""Start-up, and what a failure leaves behind."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from commands import command, contents, refusal, run, saved, succeeds, survey

import nlfa

COMMANDS = (
    "fit",
    "demo",
    "transform",
    "denoise",
    "score",
    "sample",
    "info",
    "impute",
    "monitor",
    "forecast",
    "report",
)


@pytest.fixture(scope="module")
def first_fit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    succeeds("fit", saved(survey(), folder / "t.csv"), "--out", folder / "out", "--factors", 1)
    return folder


@pytest.fixture
def folder(first_fit, tmp_path, monkeypatch):
    """The working directory, with t.csv and an earlier fit in out/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nlfa.report.page.render", lambda *_, **__: "page")
    Path("out").mkdir()
    for name, content in contents(first_fit).items():
        if content:
            name.write_bytes(content)
    return tmp_path


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command("--help")[1:]], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 0 and all(name in done.stdout for name in COMMANDS)
    assert "nlfa" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "sklearn", "numba", "matplotlib", "scipy"}


def test_every_command_has_help_and_the_manual_covers_its_options():
    manual = "".join(
        (Path(__file__).parents[2] / "docs" / n).read_text() for n in ("commands.md", "files.md")
    )
    for name in COMMANDS:
        options = {
            word.strip("[],;'") for word in succeeds(name, "--help").out.split() if word.startswith("--")
        }
        assert f"nlfa {name}" in manual and not [o for o in options if o not in manual]
    assert succeeds("--version").out == f"nlfa {nlfa.__version__}\n"
    assert "COMMAND" in refusal()


def test_an_output_may_not_replace_an_input(folder):
    Path("link.csv").symlink_to("t.csv")
    Path("m.csv").write_bytes(Path("out/model.nlfa").read_bytes())
    before = contents(folder)
    for arguments in (
        ("denoise", "t.csv", "--model", "out/model.nlfa", "--out", "out/../t.csv"),
        ("score", "t.csv", "--model", "out/model.nlfa", "--out", "link.csv"),
        ("sample", "--model", "m.csv", "--out", "m.csv"),
        ("impute", "t.csv", "--out", "t.csv"),
        ("fit", "out/factors.csv", "--out", "out"),
    ):
        assert "would overwrite" in refusal(*arguments)
    assert "a folder is needed" in refusal("fit", "t.csv", "--out", "t.csv")
    assert contents(folder) == before


@pytest.mark.parametrize("out", ["out", "new/deep"])
@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 1, "cannot be written: No space left"),
        (KeyError("x"), 1, "a fault in nlfa (KeyError"),
    ],
)
def test_a_failure_at_the_last_file_changes_nothing(folder, monkeypatch, out, error, code, message):
    def save(model, path):
        path.write_text("half")
        raise error

    monkeypatch.setattr(nlfa.NonlinearFactorAnalysis, "save", save)
    before = contents(folder)
    result = run("fit", "t.csv", "--out", out, "--factors", 2)
    assert result.code == code and message in result.err.splitlines()[-1] and not result.out
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["old.csv", "old.csv.gz", "old.parquet", "old.xlsx"])
def test_a_disk_that_fills_up_leaves_the_older_file(folder, name):
    resource = pytest.importorskip("resource")
    Path(name).write_text("older")
    before, limit = contents(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    succeeds("sample", "--model", "out/model.nlfa")  # nothing is left to import or compile under the limit
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limit[1]))
    try:
        message = refusal("sample", "--model", "out/model.nlfa", "--rows", 1000, "--out", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert f"{name} cannot be written: File too large" in message
    assert contents(folder) == before


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_write_leaves_the_older_file(folder, sign):
    Path("old.csv").write_text("older")
    before = contents(folder)
    with subprocess.Popen(
        command("sample", "--model", "out/model.nlfa", "--rows", 20_000_000, "--out", "old.csv"),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while not any(path.stat().st_size for path in folder.glob(".*old.csv")):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.02)
        process.send_signal(sign)
        assert process.communicate()[1] == "nlfa: error: interrupted.\n"
    assert process.returncode == 130 and contents(folder) == before
