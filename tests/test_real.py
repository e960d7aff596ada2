"""Real models: their data, their training, the recorder, and the suites that train them."""

import json

import numpy as np
import pandas as pd
import pytest

from cgrl import InputError
from cgrl.baselines.registry import METHODS
from cgrl.benchmark.jobs import Job
from cgrl.benchmark.suites import REAL, REAL_GRID, Instance
from cgrl.cli import main
from cgrl_env.loading import load_object
from cgrl_env.tasks import make_task
from cgrl_env.tasks.real import trained
from cgrl_env.tasks.real.datasets import SOURCES, SPLITS, load_data, locate
from cgrl_env.tasks.real.models import MODELS, learning_curve
from cgrl_env.tasks.real.recordings import Recording
from cgrl_env.tasks.real.spaces import USER_SPACES, WIDE_SPACES
from support import ROOT, python


@pytest.fixture(autouse=True)
def _needs_the_data_and_libraries():
    try:
        for space in ("lightgbm-native", "xgboost-native"):
            make_task("real", space=space)
    except InputError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("name", SOURCES)
def test_a_data_set_loads(name):
    data = load_data(name, 500)
    assert 100 <= len(data.train.y) <= 500
    assert data.held_out.shape == (len(data.truth), data.train.x.shape[1])
    assert all(np.isfinite(part).all() for part in (*data.train, data.held_out, data.truth))
    assert (data.classes == 0) == SOURCES[name].is_regression
    if data.classes:
        assert set(data.train.y) == set(range(data.classes))
        assert data.classes > 1


def test_no_source_is_in_two_splits():
    names = [n for split in SPLITS.values() for s in split for n in (s, *SOURCES[s].aliases)]
    assert len(set(names)) == len(names) >= len(SOURCES) >= 30
    assert len({locate(source).read_bytes() for source in SOURCES.values()}) == len(SOURCES)


def test_held_out_rows_are_not_trained_on():
    data = load_data("grid-stability", 10_000)  # no two of its rows are equal
    rows = np.vstack([data.train.x, data.held_out])
    assert len(np.unique(rows, axis=0)) == len(rows) == 10_000


@pytest.mark.parametrize("data_name", ["wdbc", "vehicle", "laser"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_learns_and_its_curve_ends_where_a_direct_run_does(name, data_name):
    model, data = MODELS[name], load_data(data_name, 200)
    config = {"mlp": {"learning_rate": 0.01}, "random-forest": {"min_samples_leaf": 8}}.get(
        name, {}
    )
    curve = list(learning_curve(model, config, data, [2, 5, 12] if model.fidelity else [1]))
    [direct] = learning_curve(
        model, config | ({model.fidelity: 12} if model.fidelity else {}), data
    )
    assert curve[-1] == pytest.approx(direct, rel=1e-5)
    assert len(set(curve)) == len(curve)
    guessing = np.log(data.classes) if data.classes else 1
    assert max(direct) < 0.8 * guessing


@pytest.mark.parametrize("space", ["mlp-epochs", "lightgbm-native"])
def test_a_tasks_curve_ends_at_its_loss_and_a_repeat_keeps_its_seconds(space):
    task = make_task("real", space=space)
    points = np.full((2, len(task.space)), 0.5)
    points[:, 0] = 0, 1  # the fewest and the most epochs or rounds
    config = task.space.decode(points[0])
    curve = list(task.curve("pima", config, np.arange(1, 13) / 12))
    [from_the_curve] = task.test_losses("pima", points[:1])
    measured = task.measure("pima", points)
    assert curve[-1] == pytest.approx(measured["loss"][0], rel=1e-5)
    assert curve[5] == pytest.approx(task.partial_loss("pima", config, 0.5), rel=1e-5)
    assert curve[5] != curve[-1]
    again = make_task("real", space=space)
    assert [from_the_curve] == pytest.approx(again.test_losses("pima", points[:1]), rel=1e-5)
    assert measured["seconds"].min() > 0
    assert task.measure("pima", points)["seconds"].tolist() == measured["seconds"].tolist()


@pytest.mark.xdist_group("ray")
def test_population_based_training_replaces_the_worst_network_with_a_copy_of_the_best(tmp_path):
    pytest.importorskip("ray")
    job = Job(METHODS["pbt"], Instance("real", "pima", {"space": "mlp-plain"}), 2, 0)
    result = job.run(tmp_path)
    assert result["error"] is None
    assert result["fidelity"] == [0.25, 0.25, 0.5, 0.5, 0.75, 0.75, 1, 1]
    widths, rates = (np.reshape(result["params"][n], (4, 2)) for n in ("hidden_size", "lr"))
    assert widths[0, 0] != widths[0, 1]
    assert set(widths[1:].ravel()) == {widths[0, np.argmin(result["loss"][:2])]}
    assert rates[1, 0] != rates[1, 1]
    assert None not in result["test_loss"]


def test_the_recorder_resumes(tmp_path):
    (tmp_path / "svm").mkdir()
    for name in SOURCES.keys() - {"pima"}:
        (tmp_path / f"svm/{name}.npz").write_text("kept")
    command = ROOT / "benchmarks/record.py", "--models", "svm", "--effort", 0.05, "-j", 1
    assert python(*command, "-o", tmp_path).stdout.startswith("svm on pima: ")
    assert (tmp_path / "svm/wdbc.npz").read_text() == "kept"
    recording = Recording.load(tmp_path / "svm/pima.npz")
    assert recording.numbers.shape == (len(recording.validation), len(WIDE_SPACES["svm"]))
    assert 0 < np.nanmin(recording.validation) < np.log(2)


def test_the_suites_hold_test_data_in_every_space():
    assert {instance.name for instance in REAL + REAL_GRID} == set(SPLITS["test"])
    assert {i.options["space"] for i in REAL} == {s for s in USER_SPACES if "-grid" not in s}
    assert all(instance.task.space.levels.all() for instance in REAL_GRID)
    assert REAL[0].label == "real/lightgbm-estimator/airfoil"


def test_an_unlisted_instance_is_scaled_by_random_draws(monkeypatch):
    monkeypatch.setattr(trained, "_DRAWS", 9)
    task = make_task("real", space="svm-rbf")
    for scale in (task.scale("pima"), task.test_scale("pima")):
        assert 0.3 < scale.best < scale.median < 1


def test_a_suite_reports_capped_test_regret_on_todays_scale(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "from cgrl.benchmark.suites import Instance\n"
        "SUITE = [Instance('real', 'pima', {'space': 'svm-rbf'})]"
    )
    scales = {"svm-rbf/pima": {"validation": [0.0, 0.01], "test": [0.0, 0.01]}}
    monkeypatch.setattr(trained, "_scales", lambda: scales)
    line = ["evaluate", "--suite", "mine.py:SUITE", "--methods", "random", "-j", "1"]
    line += ["--budget", "9", "--seeds", "1"]
    assert main(line) == 0
    assert "Mean test regret" in capsys.readouterr().out
    table = pd.read_csv("results/SUITE_1/evaluations.csv")
    assert set(table.regret) == set(table.test_regret) == {100}
    assert (table.loss != table.test_loss).all()

    revise = load_object(f"{ROOT}/benchmarks/real_scales.py:revise")
    assert revise(tmp_path / "results", tmp_path / "scales.json") == 1
    scales |= json.loads((tmp_path / "scales.json").read_text())
    winners = np.array([table.test_loss[table.loss[:n].argmin()] for n in range(1, 10)])
    best, median = winners.min(), table.test_loss.median()
    assert scales["svm-rbf/pima"]["test"] == pytest.approx([best, median])
    assert main(line) == 0
    table = pd.read_csv("results/SUITE_2/evaluations.csv")
    assert table.regret.iloc[-1] == 0
    expected = np.minimum(100 * (winners - best) / (median - best), 100)
    assert table.test_regret.tolist() == pytest.approx(expected, abs=1e-6)
