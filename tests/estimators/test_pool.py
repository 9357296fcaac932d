"""`pool` against R's mice, and draws that keep what a pooled regression needs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import nlfa
from nlfa.prediction import chains

NAMES = ["moderate", "slight", "dominant", "none"]  # the part that the holes have in each one's variance
ESTIMATES = np.transpose(
    [
        [1.21, 1.35, 0.98, 1.10, 1.42],
        [-0.031, -0.028, -0.030, -0.033, -0.029],
        [40, 55, 31, 62, 47],
        [2.5] * 5,
    ]
)
VARIANCES = np.transpose(
    [
        [0.040, 0.045, 0.038, 0.050, 0.042],
        [4e-4, 4.2e-4, 3.9e-4, 4.1e-4, 4e-4],
        [9, 8, 10, 9.5, 8.5],
        [0.3, 0.31, 0.29, 0.3, 0.3],
    ]
)
# From pool.table of mice 3.19.0, by its dfcom: estimate, std.error, df, conf.low, conf.high, fmi
MICE = {
    27: [
        [1.212, 0.2856641385, 7.618707101, 0.5474744181, 1.876525582, 0.5723115829],
        [-0.0302, 0.02020989856, 24.90771854, -0.07183088599, 0.01143088599, 0.08175635037],
        [47, 13.6821051, 0.950627984, -149.7053632, 243.7053632, 0.9762619533],
        [2.5, 0.5477225575, 25.2, 1.372398062, 3.627601938, 0.07092198582],
    ],
    np.inf: [
        [1.212, 0.2856641385, 17.8738567, 0.611538168, 1.812461832, 0.523552597],
        [-0.0302, 0.02020989856, 33849.36969, -0.06981208974, 0.009412089742, 0.01092906753],
        [47, 13.6821051, 4.414243445, 10.37782366, 83.62217634, 0.9648918777],
        [2.5, 0.5477225575, np.inf, 1.426483514, 3.573516486, 0],
    ],
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("df", MICE)
def test_it_agrees_with_mice(df):
    pooled = nlfa.pool(ESTIMATES, VARIANCES, df_complete=df)
    assert list(pooled) == ["estimate", "std_error", "df", "low", "high", "missing_information"]
    assert_allclose(pooled, MICE[df], rtol=1e-8)


def test_labels_are_kept_and_matched():
    estimates, variances = pd.DataFrame(ESTIMATES, columns=NAMES), pd.DataFrame(VARIANCES, columns=NAMES)
    for pair in (
        (estimates, variances.iloc[::-1, ::-1]),
        (estimates, VARIANCES),
        (ESTIMATES, variances),
        ([row for _, row in estimates.iterrows()], variances.to_dict("records")),
        (pl.from_pandas(estimates), pl.from_pandas(variances)),
    ):
        pooled = nlfa.pool(*pair)
        assert pooled.index.tolist() == NAMES
        assert_allclose(pooled, MICE[np.inf], rtol=1e-8)
    one = nlfa.pool(pd.Series(ESTIMATES[:, 0], name="slope"), pd.Series(VARIANCES[:, 0], name="variance"))
    assert_allclose(one.loc["slope"], MICE[np.inf][0], rtol=1e-8)


@pytest.mark.filterwarnings("error")
def test_the_level_and_variances_of_zero():
    assert nlfa.pool([0.1] * 3, [4] * 3, level=0.9)["high"][0] == pytest.approx(0.1 + 2 * 1.6448536)
    assert nlfa.pool([0.1] * 3, [0] * 3).iloc[0].tolist() == [0.1, 0, np.inf, 0.1, 0.1, 0]
    assert nlfa.pool([1, 2], [0, 0], df_complete=9).iloc[0].tolist()[2:] == [0, -np.inf, np.inf, 1]


@pytest.mark.parametrize(
    ("estimates", "variances", "options", "message"),
    [
        (ESTIMATES[:1], VARIANCES[:1], {}, "at least two draws"),
        (ESTIMATES, VARIANCES.T, {}, r"same shape .* \(5, 4\) and \(4, 5\)"),
        (ESTIMATES, np.ones((5, 4, 4)), {}, "give the diagonal"),
        (["a", "b"], [1, 1], {}, "estimates must be numbers"),
        (1.0, 1.0, {}, "estimates must be numbers"),
        ([{"a": 1}, {"a": 2}], [{"b": 1}] * 2, {}, "Only one has 'a', 'b'"),
        ([{"a": 1, "b": 1}, {"a": 2}], np.ones((2, 2)), {}, "coefficient 'b' has nan in draw 2 of 2"),
        ([1, 2], [1, -1], {}, "cannot be negative"),
        ([1, 2], [1, np.inf], {}, "variances must be finite"),
        ([1, 2], [1, 1], {"level": 95}, "level"),
        ([1, 2], [1, 1], {"df_complete": 0}, "df_complete"),
    ],
)
def test_bad_input_is_named(estimates, variances, options, message):
    with pytest.raises(ValueError, match=message):
        nlfa.pool(estimates, variances, **options)


def test_draws_keep_a_relation_that_too_few_factors_miss(small_ensemble, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + 0.7 * rng.normal(size=(600, 6))
    X[:, 0] -= 0.8 * (X[:, 1] - X[:, 2])
    holey = np.where(rng.random(X.shape) < 0.3, np.nan, X)
    imputer = nlfa.Imputer(n_components=1, random_state=0).fit(holey)

    def slope(table):
        return np.linalg.lstsq(table[:, 1:], table[:, 0])[0][0]

    chained = np.mean([slope(table) for table in imputer.draw(holey, 5)]) - slope(X)
    monkeypatch.setattr(chains, "MOST_COLUMNS", 0)
    alone = np.mean([slope(table) for table in imputer.draw(holey, 5)]) - slope(X)
    assert abs(chained) < 0.1 and alone > 0.2


def test_draws_keep_a_curve(monkeypatch):
    rng = np.random.default_rng(0)
    cause = rng.uniform(-2, 2, 400)
    X = np.column_stack([cause, cause**2, np.sin(cause)]) + 0.1 * rng.normal(size=(400, 3))
    holes = np.arange(400) % 3 == 0
    X[holes, 1] = np.nan
    imputer = nlfa.Imputer(random_state=0).fit(X)

    def error():
        return np.std(imputer.draw(X, 3)[:, holes, 1] - cause[holes] ** 2)

    usual, of_a_line = error(), np.sqrt(2) * np.std(cause**2)
    monkeypatch.setattr(chains, "CURVED", 0)
    assert usual == error() < of_a_line / 3
    monkeypatch.setattr(chains, "CURVED", np.inf)  # the member's prediction carries it through a chain too
    assert error() < of_a_line / 3


def test_draws_follow_a_covariate_and_leave_its_holes(small_ensemble):
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b", "c"], 200)
    X = pd.DataFrame(rng.normal(size=(200, 1)) + rng.normal(size=(200, 3)), columns=["x", "y", "z"])
    X = X.assign(x=X["x"] + 5 * (group == "b"), group=group).mask(rng.random((200, 4)) < 0.2)
    (table,) = nlfa.Imputer(covariates=["group"], random_state=0).fit(X).draw(X, 1)
    assert table.isna().sum().tolist() == [0, 0, 0, X["group"].isna().sum()]
    means = table[X["x"].isna()].groupby("group")["x"].mean()
    assert means["b"] - means[["a", "c"]].mean() == pytest.approx(5, abs=1.2)
