"""What makes refits agree, and the stability that says whether they do."""

import numpy as np
import pandas as pd
import pytest
from commands import saved, succeeds
from numpy.testing import assert_allclose

import nlfa
from benchmarks import problems
from benchmarks.refits import agreement
from nlfa.learning import bends, phases
from nlfa.learning.optimiser import FitSettings, Optimiser
from nlfa.learning.search import moves, starts
from nlfa.learning.search.settings import SETTINGS
from nlfa.learning.tether import Tether
from nlfa.model import packed
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine
from nlfa.model.priors import MixturePrior
from nlfa.model.rows import Latents

CONTEXT = FitSettings(Engine(), 1e-4, 2000)


def linear_run(values, K):
    data = Cells(problems.standardised(values))
    return Optimiser(CONTEXT, data, phases.linear_start(data, K)).advance(50)


def fit(values, *arguments, seed=0, **options):
    return nlfa.NonlinearFactorAnalysis(*arguments, random_state=seed, **options).fit(values)


def test_the_tension_has_its_gradient_and_ignores_linear_maps():
    rng = np.random.default_rng(0)
    guides, means = rng.normal(size=(40, 3)), rng.normal(size=(40, 2))
    tether, spreads = Tether.of(0.0, guides), np.tile(0.3 * np.eye(2), (40, 1, 1))

    def tension(means, turn=None):
        turn = np.eye(2) if turn is None else turn
        return tether.tension(Latents.at(means @ turn.T, turn @ spreads), 2)

    (value, gradient), step = tension(means), 1e-6 * rng.normal(size=means.shape)
    change = 40 * (tension(means + step)[0] - tension(means - step)[0]) / 2
    assert change == pytest.approx((gradient * step).sum(), rel=1e-5)
    assert tension(means, np.array([[2.0, 0], [1, 0.5]]))[0] == pytest.approx(value)
    assert value > 0.5 and tension(guides[:, :2] + 1)[0] == pytest.approx(0, abs=1e-12)


def test_a_tether_makes_the_factors_more_nearly_linear_in_the_rows():
    linear = linear_run(problems.mixture(1, 400, 3, 12, 10, gaussian=True)[0], 6)
    tethered = starts.principal_start(linear, 3, np.random.default_rng(0))
    free = Optimiser(CONTEXT, tethered.data, tethered.point, tethered.schedule)
    tight, loose = (tethered.tether.tension(run.advance(80).point.latents, 3)[0] for run in (tethered, free))
    assert tight < 0.9 * loose


@pytest.mark.parametrize("seed", range(3))
def test_the_score_test_tells_bends_from_lines(seed):
    draw = np.random.default_rng(seed).normal
    straight = draw(size=(600, 3)) @ draw(size=(3, 12)) + 0.3 * draw(size=(600, 12))
    curved = problems.mixture(seed, 600, 3, 12, 12, 0.3, gaussian=True)[0]
    gains = [
        bends.promised_gain(run) / moves.cells(run)
        for run in (linear_run(straight, 3), linear_run(curved, 6))
    ]
    assert abs(gains[0]) < SETTINGS.faint_bends / 5 and gains[1] > 2 * SETTINGS.faint_bends


def test_clusters_learn_the_shape_that_they_share():
    rng = np.random.default_rng(0)
    rows = [
        np.column_stack([np.ones(500), centre + rng.normal(size=(500, 2)) * [0.8, 0.2]]) for centre in (-1, 1)
    ]
    prior = MixturePrior(np.array([packed.pack(own.T @ own) for own in rows]))
    for _ in range(3):
        prior, turn = prior.tidied()
        prior, rows = prior.transformed(turn), [own @ turn.T for own in rows]
    assert prior.typical_variance == pytest.approx(0.8 * 0.2, rel=0.15)
    assert_allclose(np.cov(rows[0][:, 1:].T) / prior.typical_variance, np.eye(2), atol=0.15)


@pytest.mark.slow
def test_refits_of_a_curved_table_agree_as_their_stability_says():
    rows = problems.mixture(3, 600, 3, 12, 12, 0.2, gaussian=True)[0]
    models = [fit(np.random.default_rng(seed).permutation(rows)[:588], seed=seed) for seed in range(3)]
    found = agreement(models, rows)
    assert found > 0.95 and all(model.n_hidden_ for model in models)
    assert_allclose([model.stability_.min() for model in models], found, atol=0.1)
    assert "Do not interpret" not in models[0].summary()


@pytest.fixture(scope="module")
def tied():
    """Beside a clear factor, four that explain exactly as much as each other, so that any turn would do."""
    basis = np.linalg.qr(problems.standardised(np.random.default_rng(0).normal(size=(400, 29))))[0] * 20
    return basis[:, [0] * 8 + [1, 2, 3, 4] * 4] + 0.4 * basis[:, 5:]


def test_factors_without_a_direction_of_their_own_are_called_unstable(tied, tmp_path):
    model = fit(tied, kinds="gaussian")
    assert model.n_components_ == 5 and model.reliability_.min() > 0.9
    assert model.stability_.iloc[0] > 0.99 and model.stability_.min() < 0.85
    assert f"{model.stability_.idxmin()}" in model.summary().split("Do not interpret")[1]
    model.name_factors({"factor_1": "clear"}, flip=["clear"]).save(tmp_path / "m.nlfa")
    loaded = nlfa.load(tmp_path / "m.nlfa").partial_fit(tied)
    assert loaded.stability_.equals(model.stability_) and loaded.stability_.index[0] == "clear"


def test_a_rotation_gives_them_one(tied):
    assert fit(tied, kinds="gaussian", rotation="varimax").stability_.min() > 0.99


def test_the_console_and_the_report_say_so(tied, tmp_path):
    path = saved(pd.DataFrame(tied).add_prefix("x"), tmp_path / "t.csv")
    said = succeeds("fit", path, "--out", tmp_path / "out").out
    page = (tmp_path / "out" / "report.html").read_text()
    assert "stability" in said and "Do not interpret factor_" in said
    assert "Do not interpret factor " in page.split("</section>")[0] and ">unstable<" in page
