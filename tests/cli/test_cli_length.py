"""`nlfa impute` and `nlfa monitor` on a file that is treated as too long for memory."""

import numpy as np
import pandas as pd
import pytest
from commands import succeeds, survey

import nlfa
from nlfa.estimators import base
from nlfa.imputation import fitting
from nlfa.io import limits


def mapped(cells):
    owner = cells.to_numpy()
    while isinstance(owner, np.ndarray) and not isinstance(owner, np.memmap):
        owner = owner.base
    return owner is not None


@pytest.mark.parametrize("kind, result", [("Imputer", "filled.csv"), ("Monitor", "scores.csv")])
def test_all_rows_are_fitted_from_disk_with_the_same_result(
    kind, result, tmp_path, monkeypatch, small_ensemble
):
    frame, path = survey(rows=700).drop(columns=["id", "day"]), tmp_path / "rows.parquet"
    frame.assign(a=frame["a"].mask(frame.index % 7 == 0), flag=(frame["b"] > 0) * 1).to_parquet(path)
    monkeypatch.setattr(fitting, "MOST_ROWS", 200)

    def written(out):
        given = (
            ["impute", path, "--out", out / result]
            if kind == "Imputer"
            else ["monitor", path, path, "--out", out]
        )
        succeeds(*given, "--kind", "gaussian", "--kind", "site=category", "--jobs", 1)
        return pd.read_csv(out / result)

    in_memory, fit, given = written(tmp_path / "whole"), getattr(nlfa, kind).fit, []
    monkeypatch.setattr(limits, "SPOOL_BYTES", 1000)
    monkeypatch.setattr(limits, "BATCH_CELLS", 4000)
    monkeypatch.setattr(base, "MOST_COPIED_CELLS", 1000)
    monkeypatch.setattr(getattr(nlfa, kind), "fit", lambda self, X: given.append(X) or fit(self, X))
    pd.testing.assert_frame_equal(written(tmp_path / "pieces"), in_memory, atol=2e-4)
    assert len(given[0]) == 700 and mapped(given[0]["a"])
