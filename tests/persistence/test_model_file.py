"""Saving and loading: what survives, and what becomes of a file that is not a whole model."""

import errno
import io
import json
import os
import pickle
import re
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from fixtures import make
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from sklearn.exceptions import NotFittedError

import nlfa
from nlfa.io import limits
from nlfa.persistence import container

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OLDEST = make.FOLDER / "version-1"
ROWS = make.table(20, 2).drop(columns="kind")


def resaved(name, path):
    """A model of version 1, in today's format."""
    nlfa.load(OLDEST / f"{name}.nlfa").save(path)
    return path


@pytest.fixture
def path(tmp_path):
    return resaved("nonlinear", tmp_path / "model.nlfa")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, changes, compression=zipfile.ZIP_STORED):
    """Replaces members of the zip, or removes those given as None."""
    contents = members(path) | changes
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in contents.items():
            if content is not None:
                archive.writestr(name, content)


def edit(path, change):
    metadata = json.loads(members(path)["metadata.json"])
    change(metadata)
    rewrite(path, {"metadata.json": json.dumps(metadata)})


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def refusal(path, message):
    with pytest.raises(ValueError, match=message) as caught:
        nlfa.load(path)
    assert path.name in str(caught.value)


@pytest.mark.parametrize("name", ["nonlinear", "imputer", "monitor"])
def test_a_fresh_model_comes_back_whole(name, tmp_path):
    model = make.models()[name]
    table = make.columns_for(model, make.table(60, 3))
    model.fit(table).save(tmp_path / "model.nlfa", rows=True)
    loaded = nlfa.load(str(tmp_path / "model.nlfa"))
    assert type(loaded) is type(model) and set(vars(loaded)) == set(vars(model))
    assert json.dumps(make.description(loaded), sort_keys=True) == json.dumps(
        make.description(model), sort_keys=True
    )
    assert_equal(make.answers(loaded, table), make.answers(model, table))


def test_saving_is_repeatable_to_the_byte(path):
    nlfa.load(path).save(path)
    first = path.read_bytes()
    nlfa.load(path).save(path)
    assert path.read_bytes() == first


def test_the_file_needs_only_zip_json_and_numpy(path):
    with np.load(path, allow_pickle=False) as archive:
        metadata = json.loads(archive["metadata.json"])
        noise = archive["attributes/noise_std"]
    assert (metadata["format"], metadata["version"]) == ("nlfa", container.VERSION)
    assert_array_equal(noise, nlfa.load(path).noise_std_)


def test_the_choice_of_output_survives(path):
    nlfa.load(path).set_output(transform="pandas").save(path)
    assert nlfa.load(path).transform(ROWS).columns[0] == "factor_1"


@pytest.mark.parametrize(
    "options",
    [
        {"random_state": np.random.default_rng(0), "n_jobs": np.int8(1), "missing_values": pd.NA},
        {"random_state": np.random.RandomState(0), "min_value": pd.Series([0, 1]), "max_value": np.inf},
        {"min_value": range(2), "max_value": {"b": Decimal(50)}},
    ],
    ids=["NumPy's types", "a series", "a range and a decimal"],
)
def test_any_parameter_that_fits_can_be_saved(options, tmp_path):
    table = ROWS[["a", "b"]]
    model = nlfa.Imputer(**options).fit(table)
    model.save(tmp_path / "model.nlfa", rows=True)
    loaded = nlfa.load(tmp_path / "model.nlfa")
    assert_array_equal(loaded.transform(table), model.transform(table))
    assert np.isfinite(loaded.fit_transform(table)).all()


@pytest.mark.parametrize(
    "labels",
    [
        ["é\n", '"</\0', "日本"], [2020, 1.5, None], pd.date_range("2020", periods=3),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]), pd.interval_range(0, 3),
    ],
    ids=["odd text", "numbers", "dates", "two levels", "intervals"],
)  # fmt: skip
def test_any_column_labels_can_be_saved(labels, tmp_path):
    table = make.table(20, 2)[["a", "b", "kind"]].set_axis(labels, axis=1)
    model = nlfa.Imputer(random_state=0).fit(table)
    model.save(tmp_path / "model.nlfa", rows=True)
    loaded = nlfa.load(tmp_path / "model.nlfa")
    assert loaded.transform(table).equals(model.transform(table))
    assert list(loaded.categories_.values()) == list(model.categories_.values())


def test_a_model_that_is_not_fitted_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        nlfa.NonlinearFactorAnalysis().save(tmp_path / "model.nlfa")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_harms_no_older_file(path, monkeypatch, error):
    model, before = nlfa.load(OLDEST / "linear.nlfa"), path.read_bytes()

    def half_written(member, *_, **__):
        member.write(b"half")
        raise error

    monkeypatch.setattr(np.lib.format, "write_array", half_written)
    with pytest.raises(type(error)):
        model.save(path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


def test_a_truncated_file_is_refused(path):
    size = path.stat().st_size
    for length in [*range(size - 1, size - 30, -1), *range(size - 30, 0, -size // 100), 0]:
        os.truncate(path, length)
        refusal(path, "truncated")


def test_a_changed_byte_is_refused_or_harmless(path):
    whole = path.read_bytes()
    expected = container.read(path)

    @settings(max_examples=300)
    @given(st.integers(0, 2**32))
    def check(seed):
        rng, content = np.random.default_rng(seed), bytearray(whole)
        directory = whole.index(b"PK\x01\x02")  # which no checksum guards
        content[rng.integers(directory * rng.integers(2), len(whole))] ^= 1 << int(rng.integers(8))
        path.write_bytes(content)
        try:
            nlfa.load(path)
        except ValueError as error:
            assert path.name in str(error)
        else:
            assert_equal(container.read(path), expected)

    check()


@pytest.mark.parametrize(
    "content", [b"a,b\n1,2\n", pickle.dumps([1]), npy(np.ones(3)), b"PK\x05\x06" + bytes(18)],
    ids=["table", "pickle", "array", "empty zip"],
)  # fmt: skip
def test_a_foreign_file_is_refused(path, content):
    path.write_bytes(content)
    refusal(path, "not an nlfa model")


@pytest.mark.parametrize(
    "metadata",
    [None, "", "[]", '{"keras": 3}', '{"format": "other", "version": 9}', '{"format": "nlfa"}', "[" * 10**5],
    ids=lambda metadata: str(metadata)[:20],
)
def test_a_foreign_zip_is_refused(path, metadata):
    rewrite(path, {"metadata.json": metadata})
    refusal(path, "not an nlfa model")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_newer_file_asks_for_an_upgrade_whatever_else_has_changed(path, compression):
    metadata = json.dumps({"format": "nlfa", "version": container.VERSION + 1})
    rewrite(path, {"metadata.json": metadata, "network/A_mean.npy": None, "weights": "?"})
    with zipfile.ZipFile(path, "a", compression) as archive:
        archive.writestr("more", bytes(10**6))
    refusal(path, f"version {container.VERSION + 1}.*Upgrade")


def test_a_missing_file_is_the_usual_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        nlfa.load(tmp_path / "none.nlfa")


@pytest.mark.parametrize(
    "change",
    [
        lambda metadata: metadata.update(model=3),
        lambda metadata: metadata["model"].pop("fit"),
        lambda metadata: metadata["model"]["network"].update(likelihood="?"),
        lambda metadata: metadata["model"]["attributes"].pop("cost"),
        lambda metadata: metadata["model"]["parameters"].update(colour="red"),
        lambda metadata: metadata["model"].update(kind="monitor"),
    ],
    ids=["no model", "lost section", "wrong part", "lost attribute", "unknown parameter", "another kind"],
)
def test_metadata_that_describes_no_model_is_refused(path, change):
    edit(path, change)
    refusal(path, "damaged")


@pytest.mark.parametrize("name", ["clusters", "imputer", "monitor"])
def test_no_array_of_the_wrong_shape_reaches_the_kernels(name, path):
    """The kernels check no bounds."""
    whole = resaved(name, path).read_bytes()
    arrays = {key: content for key, content in members(path).items() if re.search("network/|starts/", key)}
    assert len(arrays) >= 19
    for key, content in list(arrays.items())[-20:]:
        array = np.load(io.BytesIO(content))
        path.write_bytes(whole)
        rewrite(path, {key: npy(np.concatenate([array, np.ones((*array.shape[:-1], 1))], axis=-1))})
        refusal(path, "damaged")


def test_an_unknown_section_is_skipped_only_if_it_is_optional(path):
    expected = nlfa.load(path).transform(ROWS)
    edit(path, lambda metadata: metadata["model"]["network"].update(later={"optional": True}))
    rewrite(path, {"network/later/weights.npy": npy(np.ones(3))})
    assert_array_equal(nlfa.load(path).transform(ROWS), expected)
    edit(path, lambda metadata: metadata["model"]["network"].update(later={}))
    refusal(path, "network/later.*newer")


def test_an_unknown_likelihood_is_refused(path):
    edit(path, lambda metadata: metadata["model"]["network"]["likelihood"].update(kind="cauchy"))
    refusal(path, "cauchy.*newer")


def entries(tree, prefix=""):
    for key, value in tree.items():
        name = prefix + ("N" if key.isdigit() else key)
        opaque = name in (
            "parameters",
            "attributes/categories",
            "value_labels",
            "followed",
        ) or not isinstance(value, dict)
        yield from [name] if opaque else entries(value, name + "/")


def test_the_format_has_exactly_its_recorded_entries(path):
    """If this fails, the format has changed; see "Versions" in docs/model-file.md."""
    trees = [container.read(resaved(old.stem, path)) for old in OLDEST.glob("*.nlfa")]
    for fixture in (make.FOLDER / f"version-{container.VERSION}").glob("*.nlfa"):
        nlfa.load(fixture).save(path, rows=True)
        trees.append(container.read(path))
    rows = make.table(300, 0).drop(columns="kind").to_numpy(copy=True)
    rows[::25, 0] += 6 * np.nanstd(rows[:, 0])  # faults, which a monitor leaves out
    for young in nlfa.Imputer(n_components=1, random_state=0), nlfa.Monitor(random_state=0):
        young.partial_fit(rows[: 300 if isinstance(young, nlfa.Monitor) else 30]).save(path, rows=True)
        trees.append(container.read(path))
    # These hold the same entries as a factor model.
    shared = "^ensemble/members/N/|^watch/alone/|^structure/groups/(?=schema)"
    found = {re.sub(shared, "", name) for tree in trees for name in entries(tree)}
    assert sorted(found) == (make.FOLDER / f"entries-{container.VERSION}.txt").read_text().split()


class MakesAFolder:
    """Harmless, but shows if it is ever unpickled."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize("place", ["file", "array", "class", "method", "special attribute"])
def test_loading_runs_no_code(path, place):
    folder = path.with_name("ran")
    if place == "file":
        path.write_bytes(pickle.dumps(MakesAFolder(folder)))
    elif place == "array":
        rewrite(path, {"network/A_mean.npy": npy(np.array([MakesAFolder(folder)]))})
    elif place == "class":
        edit(
            path,
            lambda m: m.update(model=m["model"] | {"kind": "os.mkdir", "parameters": {"path": str(folder)}}),
        )
    else:
        edit(
            path,
            lambda m: m["model"]["attributes"].update({"transform" if place == "method" else "__doc__": 1}),
        )
    refusal(path, "damaged")
    assert not folder.exists()


@pytest.mark.parametrize("claim", ["array header", "compressed", "columns"])
def test_a_small_file_cannot_claim_much_memory(path, claim):
    if claim == "array header":
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
        np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
        rewrite(path, {"network/A_mean.npy": stream.getvalue()})
    elif claim == "compressed":
        rewrite(path, {"network/A_mean.npy": npy(np.zeros(10**6))}, zipfile.ZIP_DEFLATED)
    else:
        edit(path, lambda m: m["model"]["schema"].update(n_columns=10**9))
    tracemalloc.start()
    try:
        refusal(path, "damaged")
        assert tracemalloc.get_traced_memory()[1] < 2e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_METADATA_BYTES"])
def test_a_model_past_a_limit_is_neither_saved_nor_loaded(path, monkeypatch, limit):
    model, before = nlfa.load(path), path.read_bytes()
    monkeypatch.setattr(container, limit, 1000)
    refusal(path, "too large")
    with pytest.raises(ValueError, match="too large"):
        model.save(path)
    assert path.read_bytes() == before


def test_a_model_larger_than_memory_is_refused(path, monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 1000)
    refusal(path, "memory")
