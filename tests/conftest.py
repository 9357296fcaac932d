from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from states import KINDS, random_state

from nlfa.imputation import holdout, members

# The first example may wait for the kernels to compile, so nothing is timed.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Files and folders whose tests fit many models or start processes. `make quick` leaves them out.
SLOW = (
    "cli/test_cli_*.py",
    "estimators/*",
    "model/test_linear.py",
    "model/test_priors.py",
    "plot/*",
    "project/test_docs.py",
    "project/test_install.py",
    "report/*",
)


def pytest_itemcollected(item):
    if any(item.path.relative_to(Path(__file__).parent).match(pattern) for pattern in SLOW):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(params=KINDS)
def state(request):
    """A random posterior for each phase, noise model and prior, with and without holes."""
    return random_state(**KINDS[request.param])


@pytest.fixture
def small_ensemble(monkeypatch):
    """An imputer with only its quickest members, for tests of what goes in and comes out."""
    monkeypatch.setattr(members, "RECIPES", tuple(r for r in members.RECIPES if not r.clustered))
    monkeypatch.setattr(holdout, "MOST_FOLDS", 1)
