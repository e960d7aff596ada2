import os
import random
import socket
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

import cgrl
from cgrl import Float, InputError, Int
from support import distinct

PLANE = {"x": Float(0, 1), "y": Float(0, 1)}
WORKER = Path(__file__).parent / "scripts/worker.py"


def bowl(config):
    return (config["x"] - 0.3) ** 2 + (config["y"] - 0.8) ** 2


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path}/new folder/runs.db"


@pytest.fixture(params=["sqlite", "postgresql"])
def storage(request, sqlite):
    if request.param == "postgresql" and "CGRL_TEST_POSTGRES" not in os.environ:
        pytest.skip("CGRL_TEST_POSTGRES names no PostgreSQL database")
    return sqlite if request.param == "sqlite" else os.environ["CGRL_TEST_POSTGRES"]


def completed(study):
    return study.get_trials(states=[TrialState.COMPLETE])


def test_both_directions_with_a_bar(capsys):
    low = cgrl.minimize(bowl, PLANE, 25, seed=0)
    high = cgrl.maximize(lambda config: -bowl(config), PLANE, 25, seed=0)
    assert low.best_value == -high.best_value == low.study.best_value < 1e-3
    assert low.best_config == high.best_config == low.study.best_params
    assert low.stop_reason == "budget"
    assert "25/25" in capsys.readouterr().err


def test_a_misspelt_argument_gets_the_nearest_name():
    with pytest.raises(InputError, match="Did you mean 'n_jobs'"):
        cgrl.minimize(bowl, PLANE, n_job=2)


def test_it_stops_when_the_space_is_spent_and_says_why(caplog):
    result = cgrl.minimize(lambda c: c["a"], {"a": Int(1, 5), "b": Int(1, 5)}, 40)
    assert (result.stop_reason, len(result.study.trials)) == ("exhausted", 25)
    assert "every configuration" in caplog.text


def test_the_timeout_stops_new_trials():
    cgrl.minimize(bowl, PLANE, 1)  # loads the kernels
    result = cgrl.minimize(lambda c: time.sleep(0.1) or bowl(c), PLANE, 10_000, timeout=1)
    assert result.stop_reason == "timeout"
    assert len(result.study.trials) <= 11


def test_threads_run_at_once_and_spend_the_budget_exactly():
    barrier = threading.Barrier(3, timeout=60)
    result = cgrl.minimize(lambda c: 0 * barrier.wait() + bowl(c), PLANE, 21, n_jobs=3)
    assert distinct(trial.params for trial in completed(result.study)) == 21
    assert len(result.study.trials) == 21


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_error_reaches_the_caller_unless_it_is_caught(sqlite, n_jobs):
    calls = iter(range(1000))

    def objective(config):
        if next(calls) % 5 == 4:
            raise ZeroDivisionError
        return bowl(config)

    with pytest.raises(ZeroDivisionError):
        cgrl.minimize(objective, PLANE, 20, storage=sqlite, study_name="cgrl", n_jobs=n_jobs)
    assert len(completed(optuna.load_study(study_name="cgrl", storage=sqlite))) >= 4
    study = cgrl.minimize(
        objective, PLANE, 20, storage=sqlite, study_name="cgrl", catch=ArithmeticError
    ).study
    assert (len(study.trials), len(completed(study))) == (21, 17)


def test_ctrl_c_costs_no_budget_and_resuming_replays_nothing(storage):
    seen, options = [], {"seed": 0, "storage": storage, "study_name": str(uuid.uuid4())}

    def objective(config):
        seen.append(config)
        if len(seen) == 11:
            raise KeyboardInterrupt
        return bowl(config)

    with pytest.raises(KeyboardInterrupt):
        cgrl.minimize(objective, PLANE, 30, **options)
    result = cgrl.minimize(objective, PLANE, 30, **options)
    assert distinct(trial.params for trial in completed(result.study)) == 30
    assert cgrl.minimize(objective, PLANE, 30, **options).best_value == result.best_value
    assert len(seen) == 31


@pytest.mark.parametrize(
    "change", [{"x": Float(-1, 2)}, {"x": Float(0.25, 0.35)}, {"z": Int(0, 3)}], ids=repr
)
def test_earlier_trials_inform_a_changed_space(sqlite, change):
    cgrl.minimize(bowl, PLANE, 25, seed=0, storage=sqlite, study_name="cgrl")
    later = cgrl.minimize(
        bowl, PLANE | change, 35, seed=0, storage=sqlite, study_name="cgrl"
    ).study.trials[25:]
    for name, parameter in change.items():
        assert all(parameter.low <= trial.params[name] <= parameter.high for trial in later)
    # It looks over any new ground, and then needs no approach to find the old optimum again.
    assert min(trial.value for trial in later) < 1e-4


def test_another_search_is_not_mixed_into_a_stored_one(sqlite):
    space = PLANE | {"c": ["a", "b"]}
    cgrl.minimize(bowl, space, 2, storage=sqlite, study_name="cgrl")
    for tune, other, cause in [
        (cgrl.maximize, space, "made to minimize"),
        (cgrl.minimize, PLANE, "parameter 'c'"),
        (cgrl.minimize, space | {"c": ["a", "b", "c"]}, "'c' as Categorical"),
    ]:
        with pytest.raises(InputError, match=f"{cause}.*study_name"):
            tune(bowl, other, 5, storage=sqlite, study_name="cgrl")
    assert len(optuna.load_study(study_name="cgrl", storage=sqlite).trials) == 2


def test_a_storage_that_cannot_be_opened_keeps_its_password_hidden():
    pytest.importorskip("psycopg")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter2@127.0.0.1:{unused.getsockname()[1]}/runs?password=hunter2"
        with pytest.raises(InputError, match="can't be opened") as caught:
            cgrl.minimize(bowl, PLANE, 1, storage=url)
    assert "hunter2" not in str(caught.value)


def test_optunas_analysis_works_on_the_study():
    space = PLANE | {"layers": [(8,), (8, 8)]}
    study = cgrl.minimize(lambda c: 9 * c["x"] + c["y"], space, 30, seed=0).study
    importances = optuna.importance.get_param_importances(study)
    assert importances.keys() == space.keys()
    assert optuna.visualization.matplotlib.plot_slice(study).shape == (3,)
    assert set(study.trials_dataframe()["params_layers"]) == {"(8,)", "(8, 8)"}


def test_four_workers_survive_twenty_kills(storage):
    name, budget, rng = str(uuid.uuid4()), 120, random.Random(0)

    def start():
        command = [sys.executable, WORKER, storage, name, str(budget), "0.6"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def finished():
        study = optuna.load_study(study_name=name, storage=storage)
        return {trial.number: (trial.params, trial.value) for trial in completed(study)}

    workers, seen_finished, killed = [start() for _ in range(4)], {}, 0
    try:
        workers[0].stdout.readline()
        while killed < 20:
            time.sleep(rng.uniform(0, 0.4))
            victim = workers[killed % 4]
            if killed % 2:  # every other kill waits until the victim is at work
                victim.stdout.readline()
                time.sleep(rng.uniform(0, 0.3))
            seen_finished |= finished()
            victim.kill()
            assert victim.wait() == -9, "the budget should outlast the kills"
            victim.stdout.close()
            workers[killed % 4] = start()
            killed += 1
        assert [worker.wait(300) for worker in workers] == [0] * 4
    finally:
        for worker in workers:
            worker.kill()
            worker.stdout.close()
    final = finished()
    assert seen_finished.items() <= final.items()
    assert len(final) == budget
    assert distinct(params for params, _ in final.values()) == len(final)


STARTS_SPACE = {"x": cgrl.Float(0, 1), "shape": [(1, 2), (3,)], "n": cgrl.Int(1, 9)}


def test_the_users_own_configurations_come_first_and_only_once(tmp_path):
    seen, start = [], [{"x": 0.25, "shape": (3,), "n": 2}, {"n": np.int64(7)}]
    options = {"storage": tmp_path / "s.db", "study_name": "s", "start": start, "progress": False}
    for budget in (4, 8):
        cgrl.minimize(lambda c: seen.append(c) or c["x"], STARTS_SPACE, budget, **options)
    assert (seen[0], seen[1]["n"], len(seen), seen.count(start[0])) == (start[0], 7, 8, 1)


@pytest.mark.parametrize("start", [{"x": 2.0}, {"shape": (4,)}, {"m": 1}, {"n": 2.5}, 3])
def test_a_start_outside_the_space_is_refused(start):
    with pytest.raises(cgrl.InputError, match="start"):
        cgrl.minimize(lambda _: pytest.fail("it ran"), STARTS_SPACE, start=[start])


@pytest.mark.parametrize("stop", [lambda study: study.stop(), lambda _: next(iter(()))])
def test_a_callback_sees_each_trial_and_can_end_the_search(stop):
    seen = []

    def callback(study, trial):
        seen.append(trial.value)
        if trial.number == 4:
            stop(study)

    result = cgrl.minimize(lambda c: c["x"], STARTS_SPACE, callbacks=[callback], progress=False)
    assert (result.stop_reason, len(seen), result.best_value) == ("callback", 5, min(seen))


def test_starts_may_cover_the_whole_space():
    start = [{"n": 2}, {"n": 1}]
    result = cgrl.minimize(lambda c: c["n"], {"n": [1, 2]}, start=start, progress=False)
    assert [trial.params for trial in result.study.trials] == start
