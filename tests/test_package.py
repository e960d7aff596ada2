"""The package as a whole: its imports, its examples and its docs."""

import ast
import os
import re
import shutil

import pytest

import cgrl.lora
from support import ROOT, code_of, python

TWENTY_TRIALS = """
import sys, cgrl
cgrl.minimize(lambda c: c["x"] ** 2, {"x": cgrl.Float(-1, 1)}, 20, progress=False)
print(cgrl.__file__, *sys.modules)
"""


# Each may import only itself and those before it.
LAYERS = """
cgrl_env.errors cgrl_env.urls cgrl_env.jit cgrl_env.files cgrl_env.loading
cgrl_env.space cgrl_env.search cgrl_env.tasks cgrl_env.stopping cgrl_env.reward cgrl_env.render
cgrl_env.env cgrl_env.front_env cgrl_env
cgrl.spaces cgrl.advice cgrl.optimizer cgrl.running cgrl.integrations cgrl.records cgrl.lora
cgrl.training cgrl.baselines cgrl.benchmark cgrl.cli cgrl
""".split()  # noqa: SIM905


def imports():
    """Each module of ours, with each that it imports."""
    for root, package in [(ROOT, "cgrl_env"), (ROOT / "agents", "cgrl")]:
        for path in (root / package).rglob("*.py"):
            name = ".".join(path.relative_to(root).with_suffix("").parts)
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    yield name, getattr(node, "module", None) or node.names[0].name


def layer(module):
    return LAYERS.index(max((n for n in LAYERS if f"{module}.".startswith(f"{n}.")), key=len))


def test_imports_run_one_way():
    ours = [pair for pair in imports() if pair[1].partition(".")[0] in ("cgrl", "cgrl_env")]
    assert len(ours) > 300
    assert [pair for pair in ours if layer(pair[0]) < layer(pair[1])] == []


def test_the_problem_imports_no_solver_and_torch_only_to_train_a_model():
    for module, imported in imports():
        trains = ".tasks.lora." in module or module.endswith(".real.models")
        banned = {"stable_baselines3", "optuna", "" if trains else "torch"}
        assert not (module.startswith("cgrl_env") and imported.partition(".")[0] in banned), module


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


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/goals.md",
        "docs/results.md",
        "docs/stopping.md",
        "docs/tuning.md",
        "docs/environment.md",
        "docs/past-runs.md",
        "docs/knowledge.md",
    ],
)
def test_the_code_in_the_docs_runs(page, tmp_path):
    python("-c", code_of(page), cwd=tmp_path)


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in cgrl.__all__ + cgrl.lora.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_the_links_in_the_docs_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
