"""Intervals, expected errors and alarm limits hold where holes and rows are not scattered and clean."""

import numpy as np
import pytest

import nlfa
from benchmarks.problems import hide, mixture, rmse

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PROCESS = mixture(0, 2000, 3, 15, 12, gaussian=True)[0]


def assert_honest(truth, hidden):
    holey = np.where(hidden, np.nan, truth)
    imputer = nlfa.Imputer(random_state=0).fit(holey)
    low, high = imputer.interval(holey)
    assert 0.85 < np.mean(((low <= truth) & (truth <= high))[hidden]) < 0.96
    expected = np.sqrt(np.mean(imputer.error_[np.nonzero(hidden)[1]] ** 2))
    assert 1 / 1.5 < expected / rmse(truth, imputer.transform(holey), hidden) < 1.5


def test_columns_that_go_missing_together_are_asked_for_together():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(2, 600, 1))
    truth = np.hstack([np.tile(causes[0] + causes[1], 3), np.tile(causes[0], 2)])
    truth += rng.normal(0, 0.05, truth.shape)
    assert_honest(truth, np.outer(rng.random(600) < 0.25, [True, True, True, False, False]))


def test_a_table_stacked_thrice_is_not_judged_on_its_own_copies():
    once = mixture(1, 200, 3, 10, 6, 0.4, gaussian=True)[0]
    assert_honest(np.tile(once, (3, 1)), np.tile(hide(once, 0)[1], (3, 1)))


def test_values_piled_at_a_bound_are_covered_and_drawn_exactly():
    truth = np.pi * np.maximum(mixture(2, 300, 2, 10, 5, 0.3, gaussian=True)[0], 0.1)
    holey, hidden = hide(truth, 0)
    imputer = nlfa.Imputer(random_state=0).fit(holey)
    low, high = imputer.interval(holey)
    assert np.mean(((low <= truth) & (truth <= high))[hidden]) > 0.85
    assert np.mean(imputer.draw(holey, 1)[0][hidden] == truth.min()) > 0.4


@pytest.mark.parametrize(("size", "columns"), [(5, range(8)), (30, range(8)), (6, [3] * 8)])
def test_a_few_spikes_do_not_blind_the_monitor(size, columns):
    normal, new = PROCESS[:500].copy(), PROCESS[1000:]
    normal[np.arange(8) * 60, columns] += size
    monitor = nlfa.Monitor(random_state=0).fit(normal)
    assert monitor.n_components_ == 3
    assert np.mean(monitor.predict(new) < 0) < 0.03
    assert np.mean(monitor.predict(new + np.eye(12)[np.arange(1000) % 12]) < 0) > 0.9


def test_a_monitor_trained_on_sparse_rows_keeps_its_rate_on_full_ones():
    monitor = nlfa.Monitor(random_state=0).fit(hide(PROCESS[:1000], 0, 0.8)[0])
    assert np.mean(monitor.predict(PROCESS[1000:]) < 0) < 0.03
