"""The pruner and the scheduler, as users meet them, and what a stopped trial teaches the search."""

import itertools
import math
import pickle
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from optuna.trial import TrialState

import cgrl
from cgrl import InputError
from cgrl.advice.stopping import SHIPPED
from cgrl.integrations.optuna.pruner import CGRLPruner
from cgrl_env.search import Goal, Search, search_settings
from cgrl_env.search.trials import Measurement
from cgrl_env.stopping import policy as policy_file
from cgrl_env.stopping.synthetic import synthetic_curves
from support import cube


def falling(seed, count=40, length=30):
    """Curves that never cross."""
    floors = np.random.default_rng(seed).random(count)
    return [{step: floor + 1 / (step + 1) for step in range(length)} for floor in floors]


def varied(seed):
    curves = synthetic_curves(1_000 + seed).losses[:40, :40]
    return [dict(enumerate(row[np.isfinite(row)], 1)) for row in curves]


def replay(curves, result=lambda values: values[-1], study=None, **options):
    study = study or optuna.create_study(pruner=CGRLPruner(), **options)
    for curve in curves:
        trial = study.ask()
        for step, value in curve.items():
            trial.report(value, step)
            if trial.should_prune():
                study.tell(trial, state=TrialState.PRUNED)
                break
        else:
            study.tell(trial, result(list(curve.values())))
    return study


def lengths(study):
    return [len(trial.intermediate_values) for trial in study.trials]


@pytest.mark.parametrize("length", [5, 30, 400])
def test_it_saves_most_steps_and_keeps_the_best_trial(length):
    runs = [(curves := falling(seed, length=length), replay(curves)) for seed in range(4)]
    # Each trial makes two reports, which show its pace.
    assert np.mean([lengths(study) for _, study in runs]) - 2 < 0.4 * (length - 2)
    for curves, study in runs:
        assert study.trials[0].state == TrialState.COMPLETE
        assert study.best_value == min(curve[length - 1] for curve in curves)


@pytest.mark.parametrize("seed", range(6))
def test_no_unit_direction_or_numbering_of_steps_changes_a_decision(seed):
    curves = varied(seed)
    expected = lengths(replay(curves))
    assert sum(expected) < sum(map(len, curves))
    for scale, steps in [(2.0**-40, lambda s: s - 1), (-(2.0**50), lambda s: 250 * s)]:
        other = [{steps(step): scale * value for step, value in c.items()} for c in curves]
        direction = "minimize" if scale > 0 else "maximize"
        assert lengths(replay(other, direction=direction)) == expected


@pytest.mark.parametrize("seed", range(6))
def test_where_trials_return_their_lowest_loss_the_lowest_of_all_finishes(seed):
    study = replay(varied(seed), result=min)
    first = list(study.trials[0].intermediate_values.values())
    reported = min(min(trial.intermediate_values.values()) for trial in study.trials)
    assert study.best_value == reported <= min(first)


def test_a_trial_that_overfits_is_stopped_if_only_its_last_loss_counts():
    def curve(low, rise):
        return {step: low + 1 / step + rise * step for step in range(1, 41)}

    curves = [curve(low, 0.001) for low in (0.5, 0.4, 0.45, 0.6)] + [curve(-0.2, 0.05)]
    assert replay(curves).trials[-1].state == TrialState.PRUNED
    assert replay(curves, result=min).best_trial.number == 4


def test_a_slow_starter_that_keeps_its_pace_finishes_behind_many_fast_ones():
    steps = range(1, 33)
    fast = [
        {step: 0.5 + offset + 0.1**step for step in steps} for offset in np.linspace(0, 0.1, 20)
    ]
    slow = {step: 1.45 - 0.2 * math.log2(step) for step in steps}
    assert replay([*fast, slow]).best_trial.number == 20


def test_trials_may_each_report_at_steps_of_their_own():
    rng, floors = np.random.default_rng(0), np.random.default_rng(1).random(60)
    steps = [np.unique(rng.integers(1, rng.integers(600, 1_000), 25)).tolist() for _ in floors]
    curves = [{s: f + s**-0.5 for s in own} for f, own in zip(floors, steps, strict=True)]
    study = replay(curves)
    assert sum(lengths(study)) < 0.4 * sum(map(len, curves))
    assert study.best_trial.number == floors.argmin()


def test_a_diverged_trial_is_stopped_but_not_one_whose_metric_starts_late():
    late = [curve | {0: math.nan} for curve in falling(0, count=3)]
    diverged = {0: math.nan, 1: -5.0, 2: math.inf, 3: 0.0}
    study = replay([*late, diverged, dict.fromkeys(range(9), math.nan)])
    assert lengths(study)[0] == 30
    assert min(lengths(study)[1:3]) > 1
    assert lengths(study)[3:] == [3, 2]


@pytest.mark.parametrize("seed", range(20))
def test_odd_reports_never_raise(seed):
    rng = np.random.default_rng(seed)
    values = [0.0, 1.0, 1.0, -1.7e308, 1.7e308, 5e-324, 0.3, 0.7, math.nan, math.inf, -math.inf]
    steps = [0, 1, 2, 3, 7, 1_000, 10**15]
    curves = [
        {int(s): float(rng.choice(values)) for s in rng.permutation(steps)[: rng.integers(8)]}
        for _ in range(30)
    ]
    assert len(replay(curves, result=lambda _: 0.5).trials) == 30


def test_workers_side_by_side_and_a_resumed_study(tmp_path):
    storage, curves = f"sqlite:///{tmp_path}/study.db", falling(3, count=24, length=12)
    optuna.create_study(study_name="shared", storage=storage)
    pruner = pickle.loads(pickle.dumps(replay(curves[:3]).pruner))
    workers = [
        optuna.load_study(study_name="shared", storage=storage, pruner=own)
        for own in (pruner, CGRLPruner(), CGRLPruner(SHIPPED))
    ]

    def work(study, own):
        for curve in own:
            trial = study.ask()
            for step, value in curve.items():
                trial.report(value, step)
                if is_stopped := trial.should_prune():
                    break
                yield
            study.tell(trial, *((None, TrialState.PRUNED) if is_stopped else (value,)))

    list(itertools.zip_longest(*(work(w, curves[i::3]) for i, w in enumerate(workers))))
    assert sum(lengths(workers[0])) < 0.6 * 24 * 12
    assert workers[0].best_value == min(curve[11] for curve in curves)


def test_a_new_pruner_decides_as_one_that_saw_the_whole_study():
    curves = varied(0)
    study = replay(curves[:20])
    study.pruner = CGRLPruner()
    assert lengths(replay(curves[20:], study=study)) == lengths(replay(curves))


def test_a_hopeless_trial_is_stopped_early_in_a_large_study():
    study = optuna.create_study(pruner=CGRLPruner())
    for curve in falling(0, count=500, length=100):
        study.add_trial(optuna.create_trial(value=curve[99], intermediate_values=curve))
    poor, best = ({step: floor + 1 / (step + 1) for step in range(100)} for floor in (2, -0.1))
    stopped, finished = lengths(replay([poor, best], study=study))[-2:]
    assert (stopped < 5, finished) == (True, 100)


def test_threads_share_it_with_our_sampler_and_constraints_dont_disturb_it():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("small", x - 0.9)
        for step in range(20):
            trial.report(abs(x - 0.3) + 1 / (step + 1), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return abs(x - 0.3) + 1 / 20

    study = optuna.create_study(sampler=cgrl.CGRLSampler(seed=0), pruner=CGRLPruner())
    study.optimize(objective, 40, n_jobs=3)
    assert study.get_trials(states=[TrialState.PRUNED])
    assert study.best_value < 0.1


def test_a_bad_policy_file_is_refused_with_its_cause(tmp_path, monkeypatch):
    (tmp_path / "text.npz").write_text("not arrays")
    with monkeypatch.context() as patch:
        patch.setattr(policy_file, "OBSERVATION_VERSION", 99)
        CGRLPruner()._policy.save(tmp_path / "other.npz")
    for source, cause in {
        tmp_path / "missing.npz": "no stopping policy file",
        tmp_path / "text.npz": "damaged",
        tmp_path / "other.npz": "version 99 of the observation",
        SHIPPED.parent.parent / "mlp.npz": "isn't a CGRL stopping-policy file",
        5: "must be the path",
    }.items():
        with pytest.raises(InputError, match=cause):
            CGRLPruner(source)


def test_the_scheduler_decides_as_the_pruner_does_and_restores(tmp_path):
    pytest.importorskip("ray")
    from cgrl.integrations.ray import CGRLScheduler

    curves, scheduler, found = varied(1), CGRLScheduler(), []
    with pytest.raises(InputError, match="a metric and a mode"):
        scheduler.on_trial_add(None, None)
    assert scheduler.set_search_properties("score", "max")
    for number, curve in enumerate(curves):
        trial = SimpleNamespace(trial_id=str(number))
        for step, loss in curve.items():
            result = {"score": -loss, "training_iteration": step}
            if scheduler.on_trial_result(None, trial, result) == scheduler.STOP:
                break
            if number == 20:
                scheduler.save(tmp_path / "state")
                scheduler = CGRLScheduler()
                scheduler.restore(tmp_path / "state")
        scheduler.on_trial_complete(None, trial, result)
        scheduler = pickle.loads(pickle.dumps(scheduler)) if number == 30 else scheduler
        found.append(step)
    assert found == lengths(replay(curves))


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_a_stopped_trial_gets_an_estimate_and_a_doubt(direction, sign):
    search = Search(cube(1), Goal(directions=(direction,)), search_settings(), seed=0)

    def running(curve):
        trial = search.start(search.random_point())
        trial.measurements += [Measurement(step, sign * loss) for step, loss in curve.items()]
        return trial

    def stopped(curve):
        search.stop(trial := running(curve))
        return search.goal.loss(trial.value), trial.doubt

    assert stopped({1: 3.0})[0] == math.inf  # nothing to compare it with
    for final in range(5):
        search.finish(running({1: final + 4.0, 10: final + 1.0, 30: final}), sign * float(final))
    early, worse, late, level = map(stopped, [{1: 9}, {1: 20}, {6: 12, 13: 9}, {6: 9, 13: 9}])
    assert 0 < early[0] < 9 < worse[0] < 20
    assert late[0] < level[0] < 9
    assert 0 < late[1] < early[1] <= 1
    assert stopped({1: -99.0})[0] == 4  # ahead of all, so stopped for another cause
    assert stopped({1: 5.0, 2: math.nan})[0] == stopped({})[0] == math.inf
    assert search.ranking.best_loss == 0
