import gc
import os
from pathlib import Path

# These tables are too small to share, so "all cores" is one; tests of threads ask for theirs by number.
# BLAS keeps two, so that a limit on it can be seen, but they do not spin while they wait.
os.environ.update(
    LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="2", OMP_WAIT_POLICY="passive", OPENBLAS_THREAD_TIMEOUT="4"
)

import pytest
from hypothesis import HealthCheck, settings
from states import KINDS, random_state

from nlfa.imputation import holdout, members
from nlfa.learning import fitting
from nlfa.learning.search import starts
from nlfa.table import training

# The first example may wait for the kernels to compile, so nothing is timed.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Files and folders whose tests fit many models or start processes. `make quick` leaves them out.
SLOW = (
    "cli/test_cli_*.py",
    "estimators/*",
    "kernels/test_targets.py",
    "plot/*",
    "project/test_docs.py",
    "project/test_install.py",
    "report/*",
    "table/test_rules.py",
)

# Files and folders that test what is done with a model, and not how it is found. All their fits are as
# under `short_search`.
SHORT_SEARCH = (
    "cli/*",
    "estimators/test_cluster.py",
    "estimators/test_covariates.py",
    "estimators/test_doubt.py",
    "estimators/test_frames.py",
    "estimators/test_large.py",
    "estimators/test_length.py",
    "estimators/test_monitor.py",
    "estimators/test_pool.py",
    "estimators/test_reporting.py",
    "estimators/test_seam.py",
    "estimators/test_shared.py",
    "estimators/test_sparse.py",
    "estimators/test_time*.py",
    "plot/*",
    "report/test_browser.py",
    "report/test_report.py",
)
# Likewise, as under `small_samples`.
SMALL_SAMPLES = ("estimators/test_cluster.py", "estimators/test_large.py")


def listed(path, patterns):
    return any(path.relative_to(Path(__file__).parent).match(pattern) for pattern in patterns)


def pytest_itemcollected(item):
    if listed(item.path, SLOW):
        item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Spares the garbage collector from walking through all the imported modules again and again."""
    gc.freeze()


def shorten_search(patch):
    patch.setattr(starts, "geodesic_starts", lambda *_: [])


@pytest.fixture
def short_search(monkeypatch):
    """A search without the starts that unroll a curled table. They take most of a small fit's time."""
    shorten_search(monkeypatch)


def shrink_samples(patch):
    for module, name in (training, "SAMPLE_ROWS"), (training, "SETTLING_ROWS"), (fitting, "SEARCH_ROWS"):
        patch.setattr(module, name, getattr(module, name) // 4)


@pytest.fixture
def small_samples(monkeypatch):
    """A factor model samples, searches and settles on a quarter of its usual rows."""
    shrink_samples(monkeypatch)


@pytest.fixture(scope="module", autouse=True)
def listed_settings(request):
    """Holds for a whole file, so that it reaches the models that its tests share."""
    with pytest.MonkeyPatch.context() as patch:
        if listed(request.path, SHORT_SEARCH):
            shorten_search(patch)
        if listed(request.path, SMALL_SAMPLES):
            shrink_samples(patch)
        yield


@pytest.fixture(params=KINDS)
def state(request):
    """A random posterior for each phase, noise model and prior, with and without holes."""
    return random_state(**KINDS[request.param])


@pytest.fixture
def no_report(monkeypatch):
    """Leaves the page of a fit empty. Its pictures take longer than a small fit."""
    monkeypatch.setattr("nlfa.report.page.render", lambda *_, **__: "")


@pytest.fixture
def small_ensemble(monkeypatch):
    """An imputer with only its quickest members, for tests of what goes in and comes out."""
    monkeypatch.setattr(members, "RECIPES", tuple(r for r in members.RECIPES if not r.clustered))
    monkeypatch.setattr(holdout, "MOST_FOLDS", 1)
