"""What each version of a format stored must open in every release. Never write that data anew."""

import json
import shutil
from pathlib import Path

import optuna
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.svm import SVC

import cgrl
from cgrl.baselines.registry import METHODS
from cgrl.benchmark.comparison import Comparison, Outcome
from cgrl.benchmark.jobs import Job
from cgrl.benchmark.suites import Instance
from cgrl.cli import main
from cgrl.lora import LoraTask, load_classifier
from cgrl.lora.result import read_result
from cgrl.training.run_folder import RunFolder
from cgrl_env.tasks.recorded.records import Records
from support import ROOT, distinct, write_corpus

SPACE = {
    "rate": cgrl.Float(1e-4, 1, log=True),
    "kind": ["a", "b"],
    "depth": cgrl.Int(1, 5, when={"kind": ["b"]}),
}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/data/version-1", tmp_path / "stored"))


def test_a_policy_gives_the_same_first_configuration():
    space = cgrl.Policy.load("run/policy.npz").space
    expected = {
        "learning_rate": 0.0032091,
        "width": 87,
        "depth": 4,
        "dropout": 0.45,
        "activation": "tanh",
        "optimiser": "adam",
        "epsilon": 1.0082e-07,
    }
    config = cgrl.Optimizer(space, policy="run").ask().config
    assert {n: float(f"{v:.5g}") if type(v) is float else v for n, v in config.items()} == expected


def test_a_run_folder_resumes():
    assert main(["train", "--resume", "run", "-n", "480"]) == 0
    assert list(RunFolder("run").read_validations()) == [0, 320, 480]


def test_a_run_folder_with_a_setting_that_is_gone_opens():
    stored = json.loads(Path("run/settings.json").read_bytes())
    stored["settings"]["search"]["cold_check"] = 5
    Path("run/settings.json").write_text(json.dumps(stored))
    assert "cold_check" not in RunFolder("run").read_settings().search


def test_version_2_of_a_run_on_past_studies_opens():
    folder = RunFolder(ROOT / "tests/data/version-2/recorded")
    assert folder.read_settings().base == "none"
    assert [len(study.stopped) for study in Records.load(folder.records).studies] == [2, 2]
    # Both studies had their best rate at 0.01.
    config = cgrl.Optimizer(SPACE, seed=0, policy=folder.path).ask().config
    assert 0.003 < config["rate"] < 0.03


def test_a_run_on_past_studies_opens():
    study = Records.load("recorded/records.npz").studies[0]
    assert len(study.losses) == 10
    for _ in range(2):
        config = cgrl.Optimizer(SPACE, policy="recorded").ask().config
        assert abs(config["rate"] - 0.1) + config["depth"] == pytest.approx(study.losses.min())
        assert main(["train", "--resume", "recorded"]) == 0


def test_a_study_resumes():
    result = cgrl.minimize(
        lambda config: 9, SPACE, 12, storage="studies.sqlite3", study_name="cgrl"
    )
    assert [trial.value == 9 for trial in result.study.trials] == [False] * 10 + [True] * 2
    assert distinct(trial.params for trial in result.study.trials) == 12


def test_the_folds_of_a_search_open():
    trials = optuna.load_study(study_name="folds", storage="sqlite:///studies.sqlite3").trials
    space = {"C": cgrl.Float(0.01, 100, log=True)}
    search = cgrl.CGRLSearchCV(SVC(), space, cv=2, storage="studies.sqlite3", study_name="folds")
    with pytest.raises(cgrl.InputError, match="another estimator, data"):
        search.fit(*load_wine(return_X_y=True))
    for count in (5, 6):
        results = search.set_params(n_iter=count).fit(*load_iris(return_X_y=True)).cv_results_
        assert results["mean_test_score"][:4].tolist() == [trial.value for trial in trials]
        assert distinct(results["params"]) == count


def test_a_results_folder_opens(tmp_path):
    job, folder = (
        Job(METHODS["cold"], Instance("synthetic", "76"), 6, 0),
        tmp_path / "stored/results",
    )
    [path] = folder.glob("jobs/*.json")
    path = path.rename(job.path(folder))  # its name holds the versions that made it
    comparison = Comparison([job.method], [job.instance], 6, 1)
    table = Outcome(comparison, [job], [job.load(folder)]).evaluations()
    assert table.loss.tolist() == json.loads(path.read_bytes())["loss"]
    assert pd.read_json(path, lines=True).budget[0] == len(table) == 6


def test_a_ray_checkpoint_restores():
    pytest.importorskip("ray")
    from cgrl.integrations.ray import CGRLSearcher

    searcher = CGRLSearcher()
    searcher.restore("searcher.pkl")
    searcher.on_trial_complete("c", {"loss": 3.0})
    history = searcher._optimizer.history
    assert [loss for _, loss in history] == [2, 1, 3]
    assert distinct([*(config for config, _ in history), searcher.suggest("d")]) == 4


def test_a_ray_checkpoint_restores_with_its_policy():
    pytest.importorskip("ray")
    from cgrl.integrations.ray import CGRLSearcher

    searcher = CGRLSearcher()
    searcher.restore(ROOT / "tests/data/version-1-searcher-with-policy.pkl")
    searcher.on_trial_complete("b", {"loss": 1.0})
    assert [loss for _, loss in searcher._optimizer.history] == [2, 1]
    # The policy's opening has three points, and the checkpoint has used two.
    assert searcher.suggest("c") == pytest.approx({"x": 0.125, "y": 0.875})


def test_a_lora_search_and_its_adapter_open(tmp_path, encoder):
    recipe = json.loads((tmp_path / "stored/lora/adapter/cgrl.json").read_bytes())["recipe"]
    task = LoraTask(data=write_corpus(tmp_path), folder="lora", **recipe)
    result = read_result(tmp_path / "stored/lora")
    assert task.trials.find(result["config"], 1.0).scores._asdict() == result["validation"]
    examples = task.corpus.test
    assert load_classifier("lora/adapter").predict(examples) == [e.label for e in examples]
