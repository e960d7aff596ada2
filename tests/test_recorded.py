"""Learning from past runs, and using the result on spaces that differ from theirs."""

import json
import math
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import optuna
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import loguniform, spearmanr
from sklearn.datasets import load_wine
from sklearn.svm import SVC

import cgrl
from cgrl import Choice, Float, InputError, Int, Policy, Space
from cgrl.cli import main
from cgrl.training.verdict import COLD, LEARNED, Verdict
from cgrl_env.tasks import make_task
from cgrl_env.tasks.recorded.records import Records, Study
from cgrl_env.tasks.recorded.task import RecordedTask
from support import ROOT, distinct, random_space

FAMILY = make_task("synthetic")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def records(studies=4, trials=60):
    found = []
    for number in range(studies):
        points = FAMILY.space.sample(trials, np.random.default_rng(number))
        losses = FAMILY.losses(str(2 * number), points)
        found.append(Study(f"study {number}", FAMILY.space.numbers(points), losses))
    return Records(FAMILY.space, found)


def tune(instance, budget, policy=None, seed=0):
    return cgrl.minimize(
        lambda config: FAMILY.loss(instance, config),
        FAMILY.space,
        budget,
        seed=seed,
        policy=policy,
        progress=False,
    )


def export(count):
    for number in range(count):
        tune(str(2 * number), 50, seed=number).study.trials_dataframe().to_csv(f"{number}.csv")
    return ["--runs", *(f"{number}.csv" for number in range(count)), "--direction", "minimize"]


def regret(policy, budget):
    instances = FAMILY.splits["test"][::2]
    return np.mean([FAMILY.scale(i).regret(tune(i, budget, policy).best_value) for i in instances])


def test_studies_modelled_together_predict_better_than_one_alone():
    past, points = records(6, 30), FAMILY.space.sample(500, np.random.default_rng(99))
    together, alone = RecordedTask(past), RecordedTask(past, held_out=["study 0"])
    truth = FAMILY.losses("0", points)
    fits = [spearmanr(task.losses("study 0", points), truth)[0] for task in (together, alone)]
    assert fits[0] > max(0.8, fits[1] + 0.02)


def test_a_held_out_study_and_the_others_know_nothing_of_each_other():
    past, points = records(), FAMILY.space.sample(50, np.random.default_rng(0))

    def losses(flipped, instance):
        studies = [s._replace(losses=-s.losses) if s.name == flipped else s for s in past.studies]
        return RecordedTask(Records(past.space, studies), ["study 0"]).losses(instance, points)

    assert (losses("study 0", "study 1") == losses(None, "study 1")).all()
    assert (losses("study 1", "study 0") == losses(None, "study 0")).all()
    assert (losses("study 2", "study 1") != losses(None, "study 1")).any()


def test_no_unit_or_offset_of_a_studys_scores_matters():
    past, points = records(), FAMILY.space.sample(50, np.random.default_rng(0))
    units = [s._replace(losses=1e3**i * s.losses - 7 * i) for i, s in enumerate(past.studies)]
    first, second = (RecordedTask(r) for r in (past, Records(past.space, units)))
    assert first.losses("study 1", points) == pytest.approx(second.losses("study 1", points), 1e-3)


def test_the_environment_runs_on_records_and_on_their_file():
    records().save("records.npz")
    env = gym.make("cgrl_env:cgrl/recorded-v0", records="records.npz", budget=6, trees=5)
    check_env(env.unwrapped, skip_render_check=True)
    assert Records.load("records.npz").digest() == records().digest()
    held = gym.make("cgrl/recorded-v0", records=records(), held_out=["study 2"], split="test")
    assert held.reset(seed=0)[1]["instance"] == "study 2"
    with pytest.raises(InputError, match="--runs"):
        gym.make("cgrl/recorded-v0")


def test_a_policy_from_past_runs_beats_a_cold_start_with_a_larger_budget(capsys):
    assert main(["train", *export(4), "--budget", "12", "--base", "none"]) == 0
    printed = capsys.readouterr().out
    assert printed.index("Studies: 4. Trials used: 200.") < printed.index("Training")
    verdict = json.loads(Path("logs/ppo/recorded_1/verdict.json").read_bytes())
    means = {start: np.mean(list(found.values())) for start, found in verdict["regrets"].items()}
    assert verdict["best"] == min(means, key=means.get) != COLD
    assert set(verdict["regrets"][COLD]) == {f"{number}.csv" for number in range(4)}
    assert verdict["best"] in printed.partition("Verdict: ")[2]
    assert regret("logs/ppo/recorded_1/policy.npz", 8) < regret(None, 12)
    assert main(["evaluate"]) == 2
    assert "verdict.json" in capsys.readouterr().err


def test_learning_in_python_gives_what_the_command_writes():
    arguments = export(2)
    assert main(["train", *arguments, "--budget", "5"]) == 0
    learned = cgrl.learn(cgrl.read_runs(*arguments[1:3], direction="minimize"))
    histories = [
        [trial.params for trial in tune("1", 8, policy).study.trials]
        for policy in (learned, "logs/ppo/recorded_1")
    ]
    assert histories[0] == histories[1]
    assert [prior.family for prior in learned.priors] == ["", "mlp"]


def test_stopped_trials_mark_a_poor_region():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        if x > 0.6:  # the finished trials alone say that a higher x is better
            raise optuna.TrialPruned
        return (y - 0.5) ** 2 - x

    studies = [optuna.create_study(sampler=optuna.samplers.RandomSampler(n)) for n in range(2)]
    for study in studies:
        study.optimize(objective, 50)
    cgrl.read_runs(*studies).save("records.npz")
    past = Records.load("records.npz")
    assert [len(study.stopped) + len(study.losses) for study in past.studies] == [50, 50]
    blind = Records(past.space, [Study(*study[:3]) for study in past.studies])
    first = [cgrl.Optimizer(r.space, seed=0, policy=cgrl.learn(r)).ask() for r in (past, blind)]
    assert first[0].config["x"] < 0.62 < first[1].config["x"]


def test_one_study_gives_a_warm_start_that_is_said_to_be_unvalidated(capsys):
    assert main(["train", *export(1)]) == 0
    assert "could not be validated" in capsys.readouterr().out
    assert regret("logs/ppo/recorded_1", 5) < 0.5 * regret(None, 5)


def test_an_interrupted_run_resumes_without_its_sources(tmp_path):
    arguments = [*export(2), "-n", "1600", "--budget", "5", "--portfolio", "0", "--base", "none"]
    with subprocess.Popen([sys.executable, ROOT / "train.py", *arguments]) as training:
        while not (tmp_path / "logs/ppo/recorded_1/fold-1/policy.npz").exists():
            assert training.poll() is None
            time.sleep(0.02)
        training.send_signal(signal.SIGINT)
    assert training.returncode == 130
    for path in tmp_path.glob("*.csv"):
        path.unlink()
    assert main(["train", "--resume", "logs/ppo/recorded_1"]) == 0
    assert Policy.load("logs/ppo/recorded_1").adapts


def test_the_verdict_names_the_best_and_says_when_a_lead_is_noise():
    by_start = {LEARNED: (9, 1, 6), COLD: (4, 5, 6)}
    verdict = Verdict({s: dict(zip("abc", r, strict=True)) for s, r in by_start.items()}, 25)
    assert verdict.best == COLD
    assert "policy: 5.3 (behind by 0.3 ± 2.6, which is within the noise)" in str(verdict)


@pytest.mark.parametrize(
    ("learned", "outcome"),
    [
        ((1, 2, 3), "the learned policy did best."),
        ((4, 5, 6), "a tie between a cold start and the learned policy."),
        ((5, 1, 7), "a tie between the learned policy and a cold start."),
    ],
)
def test_the_verdict_calls_a_tie_a_tie(learned, outcome):
    by_start = {LEARNED: learned, COLD: (4, 5, 6)}
    verdict = Verdict({s: dict(zip("abc", r, strict=True)) for s, r in by_start.items()}, 25)
    assert f"Verdict: {outcome}" in str(verdict)


def test_a_saved_cold_start_is_the_cold_start():
    cold = Policy.from_points(FAMILY.space, np.empty((0, len(FAMILY.space))))
    replace(cold, adapts=True).save("cold.npz")
    trials = [[t.params for t in tune("0", 80, p).study.trials] for p in ("cold.npz", None)]
    assert trials[0] == trials[1]


OLD = Space(
    {
        "c": Float(0.02, 700, log=True),
        "kernel": Choice(["POLY", "RBF", "gone"]),
        "degree": Int(2, 5, when={"kernel": ["POLY"]}),
        "dropped": Float(0, 1),
    }
)
ADVICE = [
    {"c": 30.0, "kernel": "POLY", "degree": 4, "dropped": 0.1},
    {"c": 500.0, "kernel": "RBF", "dropped": 0.1},
]
ADAPTING = replace(Policy.from_points(OLD, np.array(list(map(OLD.encode, ADVICE)))), adapts=True)
NEW = {
    "tol": Float(1e-4, 1e-2, log=True),
    "kernel": Choice(["rbf", "sigmoid", "poly"]),
    "C": Float(1e-3, 100),
    "degree": Choice([2, 4, 8], when={"kernel": ["poly"]}),
}


def through_optimizer():
    optimizer = cgrl.Optimizer(NEW, 10, 0, ADAPTING)
    return [optimizer.ask().config for _ in range(10)]


def through_minimize():
    result = cgrl.minimize(lambda config: config["C"], NEW, 10, policy=ADAPTING, progress=False)
    return [trial.params for trial in result.study.trials]


def through_sampler():
    def objective(trial):
        trial.suggest_float("tol", 1e-4, 1e-2, log=True)
        if trial.suggest_categorical("kernel", ["rbf", "sigmoid", "poly"]) == "poly":
            trial.suggest_categorical("degree", [2, 4, 8])
        return trial.suggest_float("C", 1e-3, 100)

    study = optuna.create_study(sampler=cgrl.CGRLSampler(0, ADAPTING))
    study.optimize(objective, 10)
    return [trial.params for trial in study.trials]


def through_search_cv():
    shared = {"C": Float(1e-3, 100), "tol": loguniform(1e-4, 1e-2)}
    branches = [
        shared | {"kernel": ["sigmoid", "rbf"]},
        shared | {"kernel": ["poly"], "degree": [2, 4, 8]},
    ]
    search = cgrl.CGRLSearchCV(SVC(), branches, cv=2, random_state=0, policy=ADAPTING)
    return search.fit(*load_wine(return_X_y=True)).cv_results_["params"]


@pytest.mark.parametrize(
    "run", [through_optimizer, through_minimize, through_sampler, through_search_cv]
)
def test_advice_carries_over_to_other_ranges_scales_choices_and_parameters(run):
    configs = run()
    first, second = ({n: v for n, v in config.items() if n != "tol"} for config in configs[:2])
    assert first == {"kernel": "poly", "degree": 4, "C": pytest.approx(30, 1e-4)}
    assert second == {"kernel": "rbf", "C": 100}
    assert distinct(configs) == 10


def test_a_space_with_little_in_common_is_refused():
    with pytest.raises(InputError, match="knows nothing of 'rate', 'depth'"):
        cgrl.Optimizer({"C": Float(1, 2), "rate": Float(0, 1), "depth": Int(1, 3)}, policy=ADAPTING)
    study = optuna.create_study(sampler=cgrl.CGRLSampler(0, ADAPTING))
    with pytest.raises(InputError, match="knows nothing of 'rate'"):
        study.optimize(lambda trial: trial.suggest_float("rate", 0, 1), 2)


@pytest.mark.parametrize("seed", range(20))
def test_on_its_own_space_an_adapting_policy_gives_its_own_points(seed):
    space = random_space(seed)
    point = space.sample(1, np.random.default_rng(seed))
    policy = replace(Policy.from_points(space, point), adapts=True)
    config = cgrl.Optimizer(dict(reversed(space.parameters.items())), policy=policy).ask().config
    assert math.dist(space.encode(config), point[0]) < 1e-5
