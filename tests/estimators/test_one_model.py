"""Every answer comes from the one predictive distribution, so it is right where two features meet."""

import numpy as np
import pandas as pd
import pytest
from commands import saved, succeeds
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter

import nlfa
from nlfa import Imputer, Monitor, NonlinearFactorAnalysis

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ESTIMATORS = NonlinearFactorAnalysis, Imputer, Monitor


def office(rows, seed):
    """Two humidities that give each other away, and that the other columns say little about."""
    rng = np.random.default_rng(seed)
    heat, water, people = rng.normal(size=(3, rows))
    cells = [heat, water, water * np.exp(0.3 * heat), np.tanh(2 * people) + heat / 2, people + water / 3]
    return rng.normal(cells, 0.02).T


@pytest.fixture(scope="module")
def office_imputer():
    return Imputer(random_state=0).fit(office(800, 0))


def test_intervals_follow_holes_that_training_never_had(office_imputer):
    truth, covered = office(1000, 1), []
    for lost in [1], [1, 2], [1, 2, 4], [1, 2, 3, 4]:
        low, high = office_imputer.interval(np.where(np.isin(range(5), lost), np.nan, truth))
        covered.append(((low <= truth) & (truth <= high))[:, lost].mean())
    assert min(covered) > 0.75 and max(covered) < 0.97 and np.mean(covered) > 0.85


def test_fixing_a_column_gives_the_others_their_conditional_distribution(office_imputer):
    asked = np.array([[1.0, *[np.nan] * 4]])
    draws = office_imputer.draw(asked, 1000)[:, 0]
    low, high = stats.norm.cdf(np.quantile(draws[:, 1:3], [0.05, 0.95], axis=0), scale=[1, np.exp(0.3)])
    assert_allclose(high - low, 0.88, atol=0.1)  # of the true conditional distribution
    assert np.corrcoef(draws[:, 1], draws[:, 2])[0, 1] > 0.9
    models = (NonlinearFactorAnalysis(3, random_state=0).fit(office(800, seed)) for seed in range(3))
    mean, std = np.mean([model.impute(asked, return_std=True) for model in models], axis=0)
    assert_allclose(mean[0], [1, 0, 0, 0.5, 0], atol=0.2)
    assert_allclose(std[0], [0, 1, 1.35, 0.8, 1.05], atol=0.2)


@pytest.mark.parametrize("options", [{}, {"prior": "mixture"}])
def test_a_row_midway_between_two_clusters_is_abnormal(options):
    rng = np.random.default_rng(0)
    centre = np.array([10.0, -8, 6, 9, 7, -10]) / 2
    X = rng.choice([-1, 1], (900, 1)) * centre + rng.normal(size=(900, 1)) * [1, 1, 0, 0, 1, 1]
    X += rng.normal(0, 0.5, X.shape)
    monitor = Monitor(random_state=0, **options).fit(X[:500])
    assert monitor.predict(np.zeros((1, 6)))[0] == -1 and (monitor.predict(X[500:]) < 0).mean() < 0.04
    model = NonlinearFactorAnalysis(random_state=0, **options).fit(X[:500])
    assert model.surprise(np.zeros((1, 6)))[0] > 4 and model.prior_ == monitor.prior_ == "mixture"
    assert "Prior: mixture" in model.summary()


def test_surprise_is_calibrated_under_uneven_noise():
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.5, (4000, 12)) * np.sqrt(5 / rng.chisquare(5, (4000, 1)))
    X = rng.normal(size=(4000, 3)) @ rng.normal(size=(3, 12)) + noise
    model = NonlinearFactorAnalysis(3, random_state=0).fit(X[:1000])
    surprise = model.surprise(X[1000:])
    assert model.noise_ == "student" and (surprise > 3).sum() <= 12 and 0.01 < (surprise > 2).mean() < 0.04


def plant(rows, seed):
    """A wandering load behind a column of each kind, and a covariate."""
    rng = np.random.default_rng(seed)
    load, heat = lfilter([0.3], [1, -0.95], rng.normal(size=(2, rows)))
    y = rng.normal(load, 0.3, (6, rows))
    frame = pd.DataFrame({"flow": y[0] + heat, "level": y[1], "dust": np.exp(y[2]), "heat": heat})
    frame["trips"], frame["grade"] = rng.poisson(np.exp(1 + y[3])), np.digitize(y[4], [-1, 0, 1])
    frame["mode"] = np.array(["idle", "run", "boost"])[np.digitize(y[5], [-0.5, 0.5])]
    return frame


KINDS = {"level": "gaussian", "dust": "real", "trips": "count", "grade": "ordinal", "mode": "category"}


def answers(model, rows):
    if isinstance(model, Imputer):
        return [
            model.transform(rows),
            *model.interval(rows),
            *model.draw(rows, 2),
            model.probabilities(rows)["mode"],
        ]
    found = [model.score_samples(rows), model.contributions(rows), model.expected(rows)]
    if isinstance(model, Monitor):
        return found
    found += [model.transform(rows), model.impute(rows), model.surprise(rows), model.sample(20, 0)]
    found.append(model.denoise(rows, remove="heat"))
    return [*found, *model.forecast(rows, 3, covariates={"heat": 0.0})] if model.time else found


@pytest.mark.parametrize("time", [None, True])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_time_kinds_covariates_streams_and_files_work_together(estimator, time, tmp_path):
    whole = plant(700, 0)
    holey = whole.mask(np.random.default_rng(1).random(whole.shape) < 0.08)
    model = estimator(n_components=1, kinds=KINDS, covariates=["heat"], time=time, random_state=0)
    if time and estimator is not Monitor:
        assert not hasattr(model, "partial_fit")
        model.fit(holey[:550])
    else:
        model.partial_fit(holey[:400]).partial_fit(holey[400:550])
    assert model.kinds_ == {"flow": "real", "heat": "covariate", **KINDS}
    assert (model.dynamics_ != "none") == bool(time)

    new, truth = holey[550:], whole[550:]
    model.save(tmp_path / "exact.nlfa", rows=True)
    model.save(tmp_path / "shared.nlfa")
    exact, shared = nlfa.load(tmp_path / "exact.nlfa"), nlfa.load(tmp_path / "shared.nlfa")
    for own, loaded in zip(answers(model, new), answers(exact, new), strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(own), pd.DataFrame(loaded))
    assert exact.holds_rows_ == model.holds_rows_ and not shared.holds_rows_

    for each in model, shared:
        if estimator is Monitor:
            broken = truth.assign(level=truth["level"] + 3 * (truth.index >= 690))
            assert (each.predict(new) < 0).mean() < 0.08 and (each.predict(broken)[-10:] < 0).all()
            assert (np.asarray(each.contributions(broken))[-10:].argmax(1) == 1).all()
        else:
            filled, holes = each.transform(new) if estimator is Imputer else each.impute(new), new.isna()
            assert np.sqrt(((filled["level"] - truth["level"])[holes["level"]] ** 2).mean()) < 0.5
            assert (filled["mode"] == truth["mode"])[holes["mode"]].mean() > 0.55
        if hasattr(each, "partial_fit"):
            assert len(answers(each.partial_fit(new), new)[0]) == len(new)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("option", [{"noise": "student"}, {"prior": "mixture"}])
def test_what_time_cannot_use_is_refused_by_name(estimator, option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}=.* does not work with time"):
        estimator(time=True, **option).fit(plant(100, 0))


def test_a_monitor_in_time_uses_the_kinds():
    rows = plant(1600, 1).drop(columns="heat")
    monitor = Monitor(time=True, random_state=0).fit(rows[:800])
    later, dust = rows[800:].copy(), rows["dust"][:800]
    clogged = later.index[later["dust"].between(*dust.quantile([0.4, 0.6]))][::10]
    faulty = later.assign(dust=later["dust"].mask(later.index.isin(clogged), dust.min()))
    assert (monitor.predict(faulty)[clogged - 800] < 0).mean() > 0.8  # far out in its log alone
    when = later["level"].iloc[5:].idxmin()
    later.loc[when, "mode"] = "boost"
    assert monitor.predict(later)[when - 800] == -1 and monitor.expected(later).loc[when, "mode"] == "idle"


@pytest.fixture(scope="module")
def in_time():
    rows = plant(1000, 2)[["level", "dust", "flow"]]
    return NonlinearFactorAnalysis(time=True, random_state=0).fit(rows[:700]), rows[700:]


def test_intervals_of_a_skewed_column_are_lopsided_in_time(in_time):
    model, rows = in_time
    mean, low, high = (frame["dust"].iloc[-1] for frame in model.forecast(rows, 10))
    assert high - mean > 1.3 * (mean - low)
    holey = rows.assign(dust=rows["dust"].mask(rows.index % 10 < 3))
    imputer = Imputer(time=True, random_state=0).set_output(transform="pandas").fit(holey)
    mean, low, high = (frame["dust"] for frame in (imputer.transform(holey), *imputer.interval(holey)))
    assert (high - mean).sum() > 1.15 * (mean - low).sum()


def test_samples_scores_and_surprise_follow_time(in_time):
    model, rows = in_time
    level = model.sample(3000, 0)[:, 0]
    assert np.corrcoef(level[1:], level[:-1])[0, 1] == pytest.approx(rows["level"].autocorr(), abs=0.12)
    assert model.score(rows) > model.score(rows.sample(frac=1, random_state=0)) + 2
    jumped = rows.copy()
    jumped.iloc[100] = rows.iloc[np.abs(rows["flow"] - rows["flow"].iloc[100]).argmax()]  # normal elsewhere
    surprise = model.surprise(jumped)
    assert surprise[100] > 3 and abs(surprise[:100].mean()) < 0.5 and 0.7 < surprise[:100].std() < 1.3


def test_the_density_in_time_is_that_of_the_true_autoregression():
    x = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(1500, 2)), axis=0) * [1, 50]
    scores = NonlinearFactorAnalysis(time=True, random_state=0).fit(x[:1000]).score_samples(x[1000:])
    true = stats.norm.logpdf(x[1001:], 0.9 * x[1000:-1], [1, 50]).sum(1)
    assert scores[1:].mean() == pytest.approx(true.mean(), abs=0.05)


@pytest.mark.usefixtures("no_report")
def test_sparse_counts_stay_on_their_own_scale(tmp_path):
    rng = np.random.default_rng(0)
    habitats = rng.dirichlet(np.full(60, 0.08), 4)[rng.integers(4, size=150)] * rng.lognormal(
        0, 1.5, (150, 60)
    )
    counts = pd.DataFrame(rng.poisson(habitats * rng.lognormal(6, 1, (150, 1)))).add_prefix("species ")
    counts = counts.loc[:, (counts > 0).sum() > 3]
    path, model = saved(counts, tmp_path / "counts.csv"), tmp_path / "fit" / "model.nlfa"
    printed = succeeds("fit", path, "--out", model.parent, "--seed", 0).out
    succeeds("denoise", path, "--model", model, "--out", tmp_path / "clean.csv")
    assert (np.abs(pd.read_csv(tmp_path / "clean.csv") - counts) < 4 * np.sqrt(counts) + 4).all(axis=None)
    assert (nlfa.load(model).expected(counts).max(0) < 4 * counts.max() + 4).all()
    assert (nlfa.load(model).sample(2000, 0).max(0) < 4 * counts.max() + 20).all()
    shares = (model.parent / "summary.txt").read_text().split("cumulative share")[1].splitlines()[0].split()
    assert f"explaining {float(shares[-1]):.0%} of" in printed


def test_denoised_counts_keep_their_rows_size_and_lose_a_batch_effect():
    rng = np.random.default_rng(0)
    batch, size = rng.integers(2, size=(400, 1)), rng.lognormal(1.5, 0.7, (400, 1))
    rates, effects = size * np.exp(rng.normal(size=(400, 1)) * rng.normal(0, 0.6, 20)), np.linspace(-1, 1, 20)
    counts = rng.poisson(rates * np.exp((batch - 0.5) * effects))
    X = np.hstack([np.where(rng.random(counts.shape) < 0.1, np.nan, counts), batch])
    model = NonlinearFactorAnalysis(1, covariates=[20], random_state=0).fit(X)
    for remove, left in (None, effects), ([20], 0 * effects):
        clean, true = model.denoise(X, remove=remove), rates * np.exp((batch - 0.5) * left)
        errors = np.log(clean[:, :20] / true)
        assert errors.std() < 0.5 * np.log((rng.poisson(true) + 0.5) / true).std()
        assert np.abs(2 * (errors * (2 * batch - 1)).mean(0)).max() < 0.2 and (clean[:, 20:] == batch).all()
    with pytest.raises(ValueError, match="no covariates: '3'"):
        model.denoise(X, remove=3)


@pytest.mark.usefixtures("no_report")
def test_denoise_keeps_the_labels_of_a_weakly_predicted_category(tmp_path):
    rows = plant(300, 0).drop(columns="mode")
    rows["site"] = np.random.default_rng(0).choice(["north", "east", "south", None], 300)
    path, model = saved(rows, tmp_path / "rows.csv"), tmp_path / "model.nlfa"
    NonlinearFactorAnalysis(2, random_state=0).fit(rows).save(model)
    succeeds("denoise", path, "--model", model, "--out", tmp_path / "clean.csv")
    site = pd.read_csv(tmp_path / "clean.csv")["site"]
    assert (site == rows["site"])[rows["site"].notna()].all() and site.notna().all()


def assays(rows, seed, limit):
    rng = np.random.default_rng(seed)
    cells = np.exp(rng.normal(rng.normal(size=(rows, 1)), 0.15, (rows, 4)))
    frame = pd.DataFrame(cells, columns=list("abcd"))
    return frame.assign(a=[f"<{limit}" if x < limit else f"{x:.3f}" for x in frame["a"]]), cells


@pytest.mark.parametrize("time", [None, True])
@pytest.mark.parametrize("known", [0.5, 0])
def test_a_limit_that_the_fit_never_saw_is_still_a_limit(known, time, tmp_path):
    train, cells = assays(600, 0, known)
    train = train if known else train.assign(a=cells[:, 0])
    monitor, new = Monitor(time=time, random_state=0).fit(train), assays(400, 1, 5)[0]
    assert (monitor.predict(new) < 0).mean() < 0.05
    assert monitor.predict(pd.DataFrame({"a": ["<0.2"], "b": 4.0, "c": 4.0, "d": 4.0}))[0] == -1
    monitor.save(tmp_path / "monitor.nlfa")
    succeeds(
        "score",
        saved(new, tmp_path / "new.csv"),
        "--model",
        tmp_path / "monitor.nlfa",
        "--out",
        tmp_path / "s.csv",
    )
    assert pd.read_csv(tmp_path / "s.csv")["alarm"].mean() < 0.05


def test_a_new_limit_informs_fills_and_is_not_filled():
    imputer, (new, cells) = Imputer(random_state=0).fit(assays(500, 0, 0.5)[0]), assays(300, 1, 5)
    filled = imputer.transform(new.assign(b=np.nan))
    blind = imputer.transform(new.assign(a=np.nan, b=np.nan))["b"]
    assert filled["a"].equals(new["a"])
    assert np.log(filled["b"] / cells[:, 1]).std() < np.log(blind / cells[:, 1]).std()


@pytest.mark.parametrize("time", [None, True])
def test_a_column_that_levels_off_is_not_filled_beyond_its_plateau(time):
    rng = np.random.default_rng(0)
    wind = np.abs(8 + 5 * lfilter([0.3], [1, -0.95], rng.normal(size=900)))
    power = np.minimum(2.1 * wind**3 * rng.lognormal(0, 0.08, 900), rng.normal(3602, 1, 900))
    rows = pd.DataFrame({"power": power, "wind": wind, "gust": wind * rng.lognormal(0.3, 0.1, 900)})
    holey = rows.assign(power=rows["power"].mask(rows.index % 50 < 8))
    imputer = Imputer(time=time, random_state=0).fit(holey)
    highest = imputer.transform(holey)[:, 0].max(), imputer.interval(holey)[1]["power"].max()
    assert max(highest) < 1.003 * power.max()


def test_a_trend_is_not_taken_for_a_plateau():
    rows = np.arange(400)[:, None] * [1.0, 2.0] + np.random.default_rng(0).normal(size=(400, 2))
    forecast = NonlinearFactorAnalysis(time=True, random_state=0).fit(rows).forecast(rows, 20)
    assert_allclose(forecast.mean[-1], [419, 838], rtol=0.015)


def test_a_series_that_has_passed_its_old_plateau_is_followed():
    rng = np.random.default_rng(0)
    level = np.minimum(lfilter([0.3], [1, -0.97], rng.normal(size=800)), 0.5)
    rows = rng.normal(level[:, None], [0.005, 0.1])
    model = NonlinearFactorAnalysis(time=True, random_state=0).fit(rows)
    assert model.forecast(rows[: level.argmax() + 1], 10).high[:, 0].max() < 0.56
    assert model.forecast(rows[: level.argmax() + 1] + 1.0, 1).mean[0, 0] > 1
