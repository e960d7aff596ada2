"""Stored results belong to one problem, and a lost trial costs nothing."""

import contextlib
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import optuna
import pytest

import cgrl
from cgrl import Float, InputError, Int
from cgrl.running.owners import this_process
from cgrl.running.study.log import OWNER

LINE = {"x": Float(0, 1)}


@pytest.fixture
def named():
    return {"storage": optuna.storages.InMemoryStorage(), "study_name": "mine", "seed": 0}


def height(config):
    return config["x"]


def test_a_run_with_no_name_starts_anew_and_notices_a_live_twin(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("HOME", str(tmp_path))
    first = cgrl.minimize(height, LINE, 2, storage="~/runs.db").study
    assert f"study_name={first.study_name!r}" in caplog.text
    assert cgrl.minimize(lambda _: 7, LINE, 2, storage="sqlite:///~/runs.db").best_value == 7
    assert "same space" not in caplog.text
    url = f"sqlite:///{tmp_path}/runs.db"
    cgrl.minimize(
        lambda _: cgrl.minimize(height, LINE, 1, storage=url).best_value, LINE, 1, storage=url
    )
    assert "same space" in caplog.text


def test_the_winner_is_the_best_mean_that_the_space_allows(named):
    study = optuna.create_study(storage=named["storage"], study_name="mine")
    asked = {"x": optuna.distributions.IntDistribution(0, 9)}
    for x, value in [(9, -9), (3, -8), (4, -7), (0, -5), (0, 9), (2, 1), (2, 2)]:
        study.add_trial(optuna.create_trial(params={"x": x}, distributions=asked, value=value))
    result = cgrl.minimize(height, cgrl.Space({"x": Int(0, 6, step=2)}, [{"x": [4]}]), 7, **named)
    assert (result.best_config, result.best_value) == ({"x": 2}, 1.5)
    with pytest.raises(InputError, match="raise the budget"):
        cgrl.minimize(height, {"x": Int(0, 9), "new": [1, 2]}, 7, **named)


class Rate:
    def __init__(self, rate):
        self.rate = rate


@pytest.mark.parametrize("make", [Rate, lambda rate: lambda: rate])
def test_object_choices_resume_unless_they_changed_or_moved(named, make):
    for budget in (2, 3):
        cgrl.minimize(height, LINE | {"c": [make(1), make(2)]}, budget, **named)
    for rates in [(2, 1), (1, 3)]:
        with pytest.raises(InputError, match="changed or moved"):
            cgrl.minimize(height, LINE | {"c": list(map(make, rates))}, 4, **named)


@pytest.mark.parametrize(
    ("size", "catch", "calls"), [(3, (), 1), (3, OSError, 3), (12, OSError, 10)]
)
def test_a_bug_uses_no_budget_and_rules_nothing_out(named, size, catch, calls):
    space, seen = {"x": Int(1, size)}, []

    def broken(config):
        seen.append(config)
        raise FileNotFoundError

    with pytest.raises(FileNotFoundError):
        cgrl.minimize(broken, space, size, catch=catch, **named)
    assert len(seen) == calls
    study = cgrl.minimize(height, space, size, **named).study
    assert sorted(t.value for t in study.trials if t.value) == list(range(1, size + 1))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_run_though_the_objective_swallows_it_or_is_slow(named, n_jobs):
    over, once = threading.Event(), threading.Lock()

    def objective(config):
        with contextlib.suppress(KeyboardInterrupt):
            if once.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            over.wait(60)
        return 0

    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        cgrl.minimize(objective, LINE, 5, n_jobs=n_jobs, **named)
    over.set()
    assert time.monotonic() - started < 30
    trials = optuna.load_study(storage=named["storage"], study_name="mine").trials
    assert {trial.state.name for trial in trials} == {"FAIL"}


@pytest.mark.parametrize(
    "change", [{"started": -9}, {"boot": "earlier"}, {"host": "far"}], ids=repr
)
def test_a_dead_workers_trial_is_freed(named, change):
    left = optuna.create_study(storage=named["storage"], study_name="mine").ask()
    owner = this_process() | {"grace": 0.2} | change
    named["storage"].set_trial_system_attr(left._trial_id, OWNER, owner)
    study = cgrl.minimize(height, LINE, 3, **named).study
    assert [trial.state.name for trial in study.trials] == ["FAIL", *["COMPLETE"] * 3]


@pytest.mark.filterwarnings("ignore")
def test_heartbeats_are_sent_and_a_stale_trial_is_freed(tmp_path):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/s", heartbeat_interval=1)
    study = optuna.create_study(storage=storage, study_name="mine")
    left = study.ask()
    storage.set_trial_system_attr(left._trial_id, OWNER, {"host": "far", "grace": 600})
    storage.record_heartbeat(left._trial_id)

    def slow(config):
        time.sleep(4)
        optuna.storages.fail_stale_trials(study)
        return 0

    cgrl.minimize(slow, LINE, 1, storage=storage, study_name="mine")
    assert [trial.state.name for trial in study.trials] == ["FAIL", "COMPLETE"]


def test_workers_end_at_exactly_the_budget(tmp_path):
    seen, options = [], {"storage": tmp_path / "runs.db", "study_name": "mine"}

    def work(_):
        cgrl.minimize(lambda config: seen.append(config) or 0, LINE, 6, **options)

    with ThreadPoolExecutor(4) as workers:
        list(workers.map(work, range(4)))
    assert len(seen) == 6
