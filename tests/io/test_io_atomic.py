import errno
import os
from pathlib import Path

import pytest

from nlfa.io.atomic import replacing, replacing_all


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failure_publishes_nothing_and_harms_nothing(tmp_path, failure):
    old = tmp_path / "old.csv"
    old.write_text("old")
    with pytest.raises(type(failure)), replacing_all([old, tmp_path / "new.csv"]) as temporaries:
        for temporary in temporaries:
            temporary.write_text("half")
        raise failure
    assert list(tmp_path.iterdir()) == [old]
    assert old.read_text() == "old"


def test_files_appear_together(tmp_path):
    paths = [tmp_path / "a.csv", tmp_path / "b.xlsx"]
    with replacing_all(paths) as temporaries:
        for temporary in temporaries:
            temporary.write_text(temporary.suffix)
        assert not any(path.exists() for path in paths)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == {p: p.suffix for p in paths}


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o640)


def test_errors_name_the_target(tmp_path):
    with pytest.raises(FileNotFoundError) as error, replacing(tmp_path / "absent" / "out.csv"):
        pass
    assert error.value.filename == str(tmp_path / "absent" / "out.csv")
    with pytest.raises(IsADirectoryError), replacing(tmp_path):
        pass


def test_ctrl_c_among_the_renames_does_not_mix_old_and_new(tmp_path, monkeypatch):
    paths, rename, calls = [tmp_path / name for name in "abc"], Path.replace, iter(range(9))

    def interrupted(source, target):
        if next(calls) == 1:
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt), replacing_all(paths) as temporaries:
        for temporary in temporaries:
            temporary.write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys("abc", "new")
