"""Paths in the home folder, and Python files that a user names."""

import json
import shutil
from pathlib import Path

import pytest

import cgrl
from cgrl.cli import main
from cgrl_env.loading import load_object
from cgrl_env.tasks.downloads import cache_folder
from cgrl_env.tasks.recorded.records import Records
from support import ROOT


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder. Nothing may be written to the working folder."""
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    yield tmp_path / "home"
    assert not list(Path().iterdir())


def test_files_in_the_home_folder(home, monkeypatch):
    cgrl.Policy.load("yahpo-lcbench").save("~/mine.npz")
    assert cgrl.Policy.load(Path("~/mine.npz")).horizon == 25
    Records.load(ROOT / "tests/data/version-1/recorded/records.npz").save("~/records.npz")
    assert Records.load("~/records.npz").studies
    entry = {"name": "k", "type": "constant", "value": 3}
    (home / "space.json").write_text(json.dumps({"hyperparameters": [entry]}))
    assert cgrl.Optimizer("~/space.json").ask().config == {"k": 3}
    monkeypatch.setenv("CGRL_CACHE", "~/cache")
    assert cache_folder("yahpo") == home / "cache/yahpo"


def test_the_commands_in_the_home_folder(home):
    shutil.copy(ROOT / "tests/scripts/methods.py", home)
    run, short = "~/logs/ppo/Line_1", "--budget 2 --seeds 1 -j 1"
    for line in [
        "train --env ~/methods.py:Line --budget 2 --log-folder=~/logs",
        f"train --resume={run}",
        f"evaluate --policy {run} --methods cgrl ~/methods.py:early {short} -o ~/out",
    ]:
        assert main(line.split()) == 0
    assert (home / "out/Line_1/report.html").is_file()


def test_each_file_imports_its_own_neighbour(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # so that the import path is put back afterwards
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "neighbour.py").write_text(f"NAME = {name!r}")
        (tmp_path / name / "task.py").write_text("from neighbour import NAME")
        monkeypatch.chdir(tmp_path / name)
        assert load_object("task.py:NAME") == name


@pytest.mark.parametrize("code", ["import not_installed", "from . import other", "def broken(:"])
def test_a_file_that_cannot_be_imported_is_named(code, tmp_path):
    (tmp_path / "task.py").write_text(code)
    with pytest.raises(cgrl.InputError, match=r"task\.py:Mine can't be imported"):
        load_object(f"{tmp_path}/task.py:Mine")
