"""The package as a whole: its imports, its examples and its docs."""

import ast
import os
import re
import shutil

import pytest

from support import ROOT, python

TWENTY_TRIALS = """
import sys, cgrl
cgrl.minimize(lambda c: c["x"] ** 2, {"x": cgrl.Float(-1, 1)}, 20, progress=False)
print(cgrl.__file__, *sys.modules)
"""


def test_the_problem_never_imports_a_solver():
    for path in (ROOT / "cgrl_env").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                solvers = ("cgrl", "torch", "stable_baselines3", "optuna")
                assert module.partition(".")[0] not in solvers, path


def test_tuning_imports_no_heavy_library():
    modules = python("-c", TWENTY_TRIALS).stdout.split()
    assert "optuna" in modules
    assert not {"torch", "stable_baselines3", "sklearn", "pandas", "onnxruntime"} & set(modules)


def test_tuning_works_where_no_cache_can_be_written(tmp_path):
    for package in (ROOT / "cgrl_env", ROOT / "agents/cgrl"):
        shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pyc*"))
    # A file in each folder's way blocks even root, whom permissions don't.
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    done = python("-c", TWENTY_TRIALS, cwd=tmp_path, env=os.environ | blocked)
    assert done.stdout.startswith(str(tmp_path))


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_an_example_runs(path, tmp_path):
    if "xgboost" in path.stem:
        pytest.importorskip("xgboost")
    scores = re.findall(r"(?:accuracy|score)\D*(0\.\d+|1\.0+)", python(path, cwd=tmp_path).stdout)
    assert scores
    assert min(map(float, scores)) > 0.9


@pytest.mark.parametrize("page", ["README.md", "docs/tuning.md", "docs/environment.md"])
def test_the_code_in_the_docs_runs(page, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    assert blocks
    python("-c", "\n".join(blocks), cwd=tmp_path)
