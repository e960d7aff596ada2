"""The benchmark with several objectives, with a limit, and with a budget in seconds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cgrl.baselines.registry import METHODS, find_method
from cgrl.benchmark.comparison import Comparison
from cgrl.benchmark.jobs import read_result
from cgrl.benchmark.suites import Instance
from cgrl.benchmark.tables import make_tables
from cgrl.cli import main
from support import ROOT

OURS = ROOT / "tests/scripts/timed.py"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compare(*names, budget=3, seconds=None, **wanted):
    methods = [METHODS.get(name) or find_method(f"{OURS}:{name}") for name in names]
    suite = [Instance(f"{OURS}:Timed", "0", **wanted)]
    return Comparison(methods, suite, budget, 1, seconds).run(Path("results"), 1)


def test_hypervolume_regret_counts_the_front_that_any_run_found():
    outcome = compare("rising", "beyond_the_draws", objectives=("loss", "seconds"))
    known = outcome.yardsticks[0].known
    loss, seconds = known.reference
    assert known.front.tolist() == [[0, 1]]
    # The first and the last of the three lie beyond the reference point.
    missing = 100 * (1 - (loss - 0.5) * (seconds - 1500) / (loss * (seconds - 1)))
    assert outcome.regrets[:, 0, 0] == pytest.approx(np.array([[100, missing, missing], [0] * 3]))
    assert make_tables(outcome, {})[0].title == "Mean hypervolume regret after so many evaluations"
    later = compare("rising", objectives=("loss", "seconds"))
    assert later.regrets[0] == pytest.approx(outcome.regrets[0])


def test_only_evaluations_within_the_limit_count():
    outcome = compare("rising", limited="seconds")
    known, [(job, _)] = outcome.yardsticks[0].known, outcome.runs
    assert np.mean(known.draws[:, 1] <= job.goal.limits[0].bound) == 0.2
    assert 1500 < known.bound < 3000
    within = known.limited_scale.regret(0.5)
    assert outcome.regrets[0, 0, 0] == pytest.approx([100, within, within])


def test_an_evaluation_that_ends_after_the_budget_in_seconds_is_left_out():
    outcome = compare("rising", seconds=[5000.0])
    [(_, result)] = outcome.runs
    assert result["seconds"] == pytest.approx([1000, 2500], abs=20)
    assert result["seconds"][0] > 1000  # with the method's own time
    at = dict(zip(outcome.steps, outcome.regrets[0, 0, 0], strict=True))
    assert [at[950], at[1050], at[2450], at[2550], at[5000]] == [200, 200, 200, 50, 50]
    assert make_tables(outcome, {})[0].header[1:6] == ["250", "500", "1000", "2500", "5000"]


def test_with_a_budget_in_seconds_our_search_affords_more_trials_than_random_search():
    outcome = compare("cold", "random", budget=500, seconds=[60_000.0])
    ours, random = (len(result["loss"]) for _, result in outcome.runs)
    assert ours > 1.2 * random


def test_the_command_draws_the_fronts_and_regret_against_cost(capsys):
    line = f"evaluate --env {OURS}:Timed --front loss seconds --budget 8 --seeds 1 -j 1"
    assert main([*line.split(), "--methods", "cold", "nsga-ii", f"{OURS}:broken"]) == 1
    assert "cost.png, fronts.png and evaluations.csv" in capsys.readouterr().out
    assert Path("results/Timed_1/report.html").read_text().count('src="data:image/png') == 4
    table = pd.read_csv("results/Timed_1/evaluations.csv")
    assert table.metric_loss.tolist() == table.loss.tolist()
    spent = table.groupby("method").metric_seconds.cumsum()
    assert table.cpu_seconds.tolist() == pytest.approx(spent.tolist(), abs=60)


def test_a_stored_front_and_its_result_open():
    shutil.copytree(ROOT / "tests/data/version-3/results", "results")
    [front], [job] = Path("results/fronts").iterdir(), Path("results/jobs").iterdir()
    stored = read_result(job)
    outcome = compare("rising", objectives=("loss", "seconds"))
    assert outcome.runs[0][1]["metrics"] == stored["metrics"]
    assert outcome.yardsticks[0].known.front.tolist() == [[0, 1]]  # no draw is as good
    assert json.loads(front.read_bytes())["format"] == "cgrl-front"
