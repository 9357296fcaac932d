"""Compiling and caching, seen from fresh processes that use a copy of the package and one small kernel."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nlfa

IMPORT_EVERYTHING = """
import importlib, pkgutil, nlfa
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    for module in pkgutil.walk_packages(nlfa.__path__, "nlfa."):
        importlib.import_module(module.name)
assert not compiled.buffer
"""
RUN_A_KERNEL = """
import numpy as np, nlfa
from nlfa.model.hyperpriors import Hyperprior
print(nlfa.__file__, Hyperprior().updated(np.arange(3.0), np.ones(3))[1])
"""


def fresh_copy(folder):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(nlfa.__file__).parent, folder / "nlfa", ignore=ignore)


@pytest.fixture
def package(tmp_path):
    return fresh_copy(tmp_path)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """A package with its cache, the kernel's result, and what was said."""
    package = fresh_copy(tmp_path_factory.mktemp("first"))
    return package, *run(package, IMPORT_EVERYTHING + RUN_A_KERNEL)


@pytest.fixture
def used_package(first_run):
    """The package of the first run, which is put back afterwards. Its cache holds only in its own place."""
    package = first_run[0]
    kept = shutil.copytree(package, package.with_name("kept"))
    yield package
    shutil.rmtree(package)
    kept.rename(package)


def run(package, script, **settings):
    """Returns the kernel's result and what went to standard error."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {"PYTHONPATH": str(package.parent), **settings}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=package.parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    source, result = done.stdout.rsplit(maxsplit=1)
    assert Path(source).parent.samefile(package)
    return float(result), done.stderr


def test_nothing_compiles_at_import_the_first_run_says_so_and_later_ones_use_the_cache(first_run):
    package, first, said = first_run
    assert said.count("compiling the kernels") == 1 and "later runs" in said
    assert run(package, RUN_A_KERNEL) == (first, "")


def test_a_long_compilation_says_how_far_it_has_got(package):
    said = run(package, "from nlfa.kernels import jit; jit._SECONDS_BETWEEN_LINES = 0" + RUN_A_KERNEL)[1]
    assert re.findall(r"compiling, (\d+) done of at most \d+", said) == ["1", "2", "3"]


def test_a_changed_helper_of_a_kernel_is_compiled_again(used_package):
    with (used_package / "kernels" / "simd" / "lanes.py").open("a") as source:
        source.write("# as an upgrade might\n")
    assert "compiling" in run(used_package, RUN_A_KERNEL)[1]


def test_a_read_only_install_works_without_a_writable_home(package):
    # Permissions do not stop root, but nobody can make a folder where a file lies.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    nowhere, before = str(package / "__pycache__" / "home"), set(package.parent.rglob("*"))
    script = "import nlfa.kernels.passes" + RUN_A_KERNEL
    result, said = run(package, script, HOME=nowhere, XDG_CACHE_HOME=nowhere)
    assert result > 0 and "compiling" in said and "NUMBA_CACHE_DIR" in said
    assert set(package.parent.rglob("*")) == before


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_compiled_again_and_mended(used_package, first_run, pattern):
    package, first = used_package, first_run[1]
    (path,) = package.rglob(pattern)
    path.write_bytes(b"")
    assert run(package, RUN_A_KERNEL)[0] == first
    assert run(package, RUN_A_KERNEL) == (first, "")


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_cache_that_cannot_be_written_costs_only_a_notice(package):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    result, said = run(package, full_disk + RUN_A_KERNEL, PYTHONDONTWRITEBYTECODE="1")
    assert result > 0
    assert "could not be saved" in said


def test_a_read_only_array_needs_no_second_compilation(package):
    script = """
import numpy as np, nlfa
from nlfa.kernels.jit import entry
from numba.core import event
from nlfa.kernels.arguments import HiddenTiles
@entry
def first(values, record):
    return values[0] + record.units[0]
first(np.ones(1), HiddenTiles(np.ones(1), np.ones(1)))
frozen = np.frombuffer(np.float64(1.5).tobytes())
with event.install_recorder("numba:compile") as compiled:
    assert first(frozen, HiddenTiles(frozen, np.ones(1))) == 3
print(nlfa.__file__, len(compiled.buffer))
"""
    assert run(package, script)[0] == 0
