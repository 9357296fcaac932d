import pytest
from hypothesis import HealthCheck, settings
from states import KINDS, random_state

# The first example may wait for the kernels to compile, so nothing is timed.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(params=KINDS)
def state(request):
    """A random posterior for each phase, noise model and prior, with and without holes."""
    return random_state(**KINDS[request.param])
