"""AnnData files: the matrix is fitted, `obs` is carried along, and the factors go to `obsm` in a copy."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from commands import refusal, succeeds
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import nlfa
from benchmarks.problems import mixture
from nlfa.io import limits
from nlfa.io.reading import read_table

ROWS = np.maximum(mixture(0, 120, 2, 6, 6)[0], -0.5).astype(np.float32) + 0.5
GENES = ["id", "date", "CD4", "stage", "g4", "g5"]  # a name must not decide what a column is


def written(path, matrix, genes=GENES):
    """By hand where releases of AnnData and pandas do not agree on how text is stored."""
    with h5py.File(path, "w") as file:
        anndata.io.write_elem(file, "X", matrix)
        anndata.io.write_elem(file, "uns", {"note": "mine"})
        anndata.io.write_elem(file, "obsm", {"X_pca": ROWS[:, :2]})
        anndata.io.write_elem(file, "var", pd.DataFrame(index=pd.Index(genes, object)))
        stage = pd.Categorical.from_codes(
            np.arange(120) % 3, pd.Index(["low", "medium", "high"], object), True
        )
        obs = {"depth": ROWS.sum(1), "stage": stage, "odd": np.append(np.ones(119), np.inf)}
        anndata.io.write_elem(file, "obs", pd.DataFrame(obs, pd.Index([f"c{k}" for k in range(120)], object)))
        file["theirs"] = [1, 2, 3]
    return path


def contents(path):
    found = {}

    def note(name, item):
        found[name] = repr(dict(item.attrs)), repr(item[()]) if isinstance(item, h5py.Dataset) else None

    with h5py.File(path) as file, np.printoptions(threshold=10**6):
        file.visititems(note)
    return found


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_every_layout_is_read_in_batches(form, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 800)
    table = read_table(written(tmp_path / "cells.h5ad", form(ROWS)))
    assert table.names() == ["obs_names", "depth", "stage_obs", "odd", *GENES]
    assert_array_equal(table.numbers(GENES), ROWS)
    assert table.warnings == []


def test_the_factors_are_added_to_a_copy_and_nothing_else_changes(tmp_path):
    path, out = written(tmp_path / "cells.h5ad", sparse.csr_matrix(ROWS)), tmp_path / "out"
    before, model = path.read_bytes(), out / "model.nlfa"
    succeeds("fit", path, "--out", out, "--factors", 2, "--kind", "gaussian", "--color", "stage_obs")
    assert path.read_bytes() == before and nlfa.load(model).feature_names_in_.tolist() == GENES
    after = contents(out / "factors.h5ad")
    assert after.pop("obsm/X_nlfa") and after.pop("obsm/nlfa_std") and after == contents(path)
    with h5py.File(out / "factors.h5ad") as file:
        obsm = anndata.io.read_elem(file["obsm"])
    posterior = nlfa.load(model).posterior(pd.DataFrame(ROWS, columns=GENES))
    assert_allclose([obsm["X_nlfa"], obsm["nlfa_std"]], posterior[:2], atol=1e-6)
    assert pd.read_csv(out / "factors.csv")["obs_names"].tolist()[:2] == ["c0", "c1"]

    succeeds("transform", out / "factors.h5ad", "--model", model, "--out", tmp_path / "again.h5ad")
    again = contents(tmp_path / "again.h5ad")
    assert again.pop("obsm/X_nlfa_2") == again["obsm/X_nlfa"] and again.pop("obsm/nlfa_std_2")
    assert again == contents(out / "factors.h5ad")
    assert "overwrite" in refusal("transform", path, "--model", model, "--out", path)
    assert "overwrite" in refusal("fit", out / "factors.h5ad", "--out", out)
    assert "AnnData" in refusal("transform", out / "factors.csv", "--model", model, "--out", out / "no.h5ad")


def test_an_annotation_joins_the_fit_only_by_name(tmp_path):
    path = written(tmp_path / "cells.h5ad", ROWS)
    succeeds("fit", path, "--out", tmp_path, "--factors", 1, "--kind", "gaussian", "--covariate", "stage_obs")
    assert nlfa.load(tmp_path / "model.nlfa").feature_names_in_.tolist() == ["stage_obs", *GENES]


def test_a_file_that_cannot_be_used_is_refused_in_one_line(tmp_path):
    def refused(path):
        return refusal("fit", path, "--out", tmp_path / "out")

    assert "make_unique" in refused(written(tmp_path / "twice.h5ad", ROWS, ["a", "b", "c", "d", "e", "a"]))
    path = written(tmp_path / "cells.h5ad", sparse.csr_matrix(ROWS))
    with h5py.File(path, "r+") as file:
        file["X/indices"][0] = 99
    assert "damaged" in refused(path)
    path.write_bytes(path.read_bytes()[:999])
    assert "not a readable AnnData file" in refused(path)
