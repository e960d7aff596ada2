import os
import pickle
import uuid

import optuna
import pytest
from optuna.testing import pytest_samplers

import cgrl
from cgrl.running.study.seen_space import SeenSpace
from support import distinct


class TestOptunasOwnCases(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return cgrl.CGRLSampler


def new_study(seed=0, **options):
    return optuna.create_study(sampler=cgrl.CGRLSampler(seed), **options)


def bowl(trial, low=0.0, high=1.0):
    x, y = trial.suggest_float("x", low, high), trial.suggest_float("y", 0, 1)
    return (x - 0.3) ** 2 + (y - 0.8) ** 2


def test_it_maximises():
    study = new_study(direction="maximize")
    study.optimize(lambda trial: -bowl(trial), 25)
    assert study.best_value > -1e-3


def test_it_optimises_within_branches():
    def objective(trial):
        if trial.suggest_categorical("model", ["linear", "net"]) == "linear":
            return 0.3 + trial.suggest_float("penalty", 0, 1)
        widths = [trial.suggest_float(f"w{i}", 0, 1) for i in range(trial.suggest_int("n", 1, 3))]
        return abs(len(widths) - 2) / 4 + sum((width - 0.8) ** 2 for width in widths)

    study = new_study()
    study.optimize(objective, 50)
    assert study.best_params["n"] == 2
    assert study.best_value < 0.005


@pytest.mark.parametrize("seed", range(5))
def test_a_finite_space_with_a_loop_is_covered_without_repeats(seed):
    def objective(trial):
        depth = trial.suggest_int("depth", 1, 3)
        return sum(trial.suggest_int(f"bit{layer}", 0, 1) for layer in range(depth))

    study = new_study(seed)
    study.optimize(objective, 14)
    assert distinct(trial.params for trial in study.trials) == 14


def test_a_range_that_depends_on_another_parameter():
    def objective(trial):
        top = trial.suggest_int("top", 2, 100)
        return abs(top - 60) + abs(trial.suggest_int("part", 1, top) - 45)

    study = new_study()
    study.optimize(objective, 50)
    assert all(trial.params["part"] <= trial.params["top"] for trial in study.trials)
    assert study.best_value <= 3


def test_one_trials_narrow_range_does_not_bind_the_next():
    seen, wide, narrow = SeenSpace(), *(optuna.distributions.IntDistribution(1, n) for n in (9, 3))
    for distribution, trial_number in [(wide, 0), (narrow, 1), (narrow, 1)]:
        seen.note("n", distribution, trial_number)
    assert (seen.parameters, seen.narrowed) == ({"n": cgrl.Int(1, 9)}, {})
    seen.note("n", narrow, 2)
    assert seen.narrowed == {"n": cgrl.Int(1, 3)}


def test_parameters_that_come_and_go_for_no_reason():
    def objective(trial):
        return bowl(trial) + (0 * trial.suggest_float("extra", 0, 1) if trial.number % 3 else 0)

    study = new_study()
    study.optimize(objective, 40)
    assert study.best_value < 2e-3


def test_enqueued_trials_are_learned_from_and_completed():
    def valley(trial):
        return abs(trial.suggest_float("x", 0, 1) - trial.suggest_float("y", 0, 1))

    study = new_study()
    study.enqueue_trial({"x": 0.1, "y": 0.9})
    study.optimize(valley, 30)
    study.enqueue_trial({"y": 0.25})
    study.optimize(valley, 1)
    assert study.trials[0].params == {"x": 0.1, "y": 0.9}
    assert study.trials[-1].params == {"x": pytest.approx(0.25, abs=0.15), "y": 0.25}


@pytest.mark.parametrize(("low", "high"), [(-1.0, 2.0), (0.2, 0.4), (0.5, 0.6)])
def test_earlier_trials_inform_a_changed_range(low, high):
    study = new_study()
    study.optimize(bowl, 25)
    study.sampler = cgrl.CGRLSampler(0)
    study.optimize(lambda trial: bowl(trial, low, high), 6)
    later = study.trials[25:]
    assert all(low <= trial.params["x"] <= high for trial in later)
    assert min(trial.value for trial in later) < (max(low, 0.3) - 0.3) ** 2 + 0.01


def test_a_resumed_study_replays_nothing(tmp_path):
    for count in (3, 7, 20):
        study = new_study(storage=f"sqlite:///{tmp_path}/s.db", study_name="s", load_if_exists=True)
        study.optimize(bowl, count)
    assert distinct(trial.params for trial in study.trials) == 30


def test_threads_never_share_a_configuration():
    def objective(trial):
        return trial.suggest_int("a", 1, 6) * trial.suggest_int("b", 1, 6)

    study = new_study()
    study.optimize(objective, 1)
    study.optimize(objective, 35, n_jobs=4)
    assert distinct(trial.params for trial in study.trials) == 36


@pytest.mark.parametrize("seed", range(5))
def test_trials_asked_for_before_any_has_finished_are_distinct(seed):
    study, grid = new_study(seed), dict.fromkeys("ab", optuna.distributions.IntDistribution(1, 3))
    assert distinct(study.ask(grid).params for _ in range(9)) == 9


def test_a_seed_repeats_a_study_and_a_sampler_pickles_and_can_be_reused():
    sampler = cgrl.CGRLSampler(5)
    runs = []
    for _ in range(2):
        study = optuna.create_study(sampler=sampler, study_name="same name")
        study.optimize(bowl, 12)
        runs.append([trial.params for trial in study.trials])
    assert runs[0] == runs[1]
    copy = pickle.loads(pickle.dumps(study))
    copy.optimize(bowl, 15)
    assert copy.best_value < 1e-3


def test_a_pruned_trials_early_value_is_not_taken_for_a_final_one():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.report(-100.0 if x > 0.6 else abs(x - 0.2) + 1, step=0)
        if x > 0.6:
            raise optuna.TrialPruned
        return abs(x - 0.2)

    study = new_study()
    study.optimize(objective, 40)
    assert sum(trial.params["x"] > 0.6 for trial in study.trials[10:]) < 15
    assert study.best_value < 0.01


def test_it_sees_all_of_hyperbands_brackets():
    def objective(trial):
        loss = trial.suggest_int("a", 1, 6) * trial.suggest_int("b", 1, 6)
        for step in range(1, 10):
            trial.report(loss + 1 / step, step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    study = new_study(pruner=optuna.pruners.HyperbandPruner(1, 9), study_name="fixed brackets")
    study.optimize(objective, 36)
    assert any(trial.state.name == "PRUNED" for trial in study.trials)
    # A sampler that saw only its own bracket would repeat the others' configurations.
    assert distinct(trial.params for trial in study.trials) == 36


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["sqlite", "journal", "postgresql"])
@pytest.mark.parametrize("is_given", [False, True])
def test_tuple_list_and_dict_choices_resume_from_a_storage(tmp_path, kind, is_given):
    if kind == "postgresql" and "CGRL_TEST_POSTGRES" not in os.environ:
        pytest.skip("CGRL_TEST_POSTGRES names no PostgreSQL database")
    space, seen = {"shape": [(8,), [16, 8], None], "weights": [{0: (1, 2)}, {"b": 1, "a": 2}]}, []

    def objective(trial):
        seen.append({name: trial.suggest_categorical(name, space[name]) for name in space})
        return len(seen)

    storage = (
        os.environ["CGRL_TEST_POSTGRES"] if kind == "postgresql" else f"sqlite:///{tmp_path}/s"
    )
    if kind == "journal":
        backend = optuna.storages.journal.JournalFileBackend(str(tmp_path / "log"))
        storage = optuna.storages.JournalStorage(backend)
    options = {"storage": storage, "study_name": str(uuid.uuid4()), "load_if_exists": True}
    for _ in range(2):
        sampler = cgrl.CGRLSampler(0, space=space if is_given else None)
        optuna.create_study(sampler=sampler, **options).optimize(objective, 3)
    assert distinct(seen) == 6


@pytest.mark.filterwarnings("ignore")
def test_it_optimises_for_a_fixed_value_that_is_asked_for_last():
    def objective(trial):
        return abs(trial.suggest_float("x", 0, 1) - trial.suggest_float("y", 0, 1))

    study = new_study()
    study.optimize(objective, 15)
    study.sampler = optuna.samplers.PartialFixedSampler({"y": 0.85}, study.sampler)
    study.optimize(objective, 15)
    assert min(trial.value for trial in study.trials[15:]) < 0.02


def test_a_parameter_outside_a_given_space_is_named():
    sampler = cgrl.CGRLSampler(space={"x": cgrl.Float(0, 1)})
    with pytest.raises(cgrl.InputError, match="parameter 'y'"):
        optuna.create_study(sampler=sampler).optimize(bowl, 1)
