"""Shipped knowledge: what it recognises, through each interface, and how it fades."""

import logging
import pickle

import numpy as np
import optuna
import pytest
from scipy.stats import spearmanr
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

import cgrl
from cgrl import Choice, Float, InputError, Int, Policy, Space
from cgrl.advice.policy import shipped_policies
from cgrl.advice.vocabulary import FAMILIES
from cgrl.cli import main
from cgrl.running.study.distributions import suggest_config
from cgrl_env.tasks import REAL_MODELS, make_task
from cgrl_env.tasks.real.replayed import recorded_runs
from cgrl_env.tasks.real.spaces import USER_SPACES
from support import cube, distinct

RATE = Float(1e-3, 1, log=True)
BOOSTING = {"learning_rate": RATE, "n_estimators": Int(10, 500), "num_leaves": Int(2, 100)}


def tuned(space, loss, budget, seed=0, **options):
    optimizer = cgrl.Optimizer(space, budget, seed, **options)
    for trial in (optimizer.ask() for _ in range(budget)):
        optimizer.tell(trial, loss(trial.point))
    return optimizer


@pytest.mark.parametrize("name", USER_SPACES)
def test_every_parameter_of_the_users_spaces_is_recognised(name):
    model, space, _ = USER_SPACES[name]
    assert cgrl.Optimizer(space).knowledge == f"{FAMILIES[model].title} ({', '.join(space.names)})"


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        ({"ETA": RATE, "Num_Leaves": [7, 31, 63], "seed": [1, 2]}, "LightGBM (ETA, Num_Leaves)"),
        ({"model/maxDepth": Int(2, 9), "minChildWeight": [1, 5]}, "XGBoost (model/maxDepth, minC"),
        ({"n_estimators_rf": Int(9, 99), "max_depth": [3, None]}, "random forest (n_estimators_rf"),
        (
            {"lr": RATE, "gamma": Float(0.9, 1), "batch_size": [32, 64]},
            "neural network (lr, batch_",
        ),
        ({"C": RATE, "gamma": ["scale", 0.1, 0.01]}, "SVM (C, gamma)"),
        ({"n_units_l0": Int(8, 99), "dropout1": Float(0, 1)}, "neural network (n_units_l0, drop"),
        (BOOSTING | {"focal_alpha": RATE}, "LightGBM (learning_rate, n_estimators, num_leaves)"),
        (
            {"learning_rate_init": RATE, "learning_rate": ["constant", "adaptive"], "alpha": RATE},
            "neural network (learning_rate_init, alpha)",
        ),
        (
            BOOSTING | {"subsample": Int(100, 900), "min_lr": RATE},
            "LightGBM (learning_rate, n_estimators, num_leaves)",
        ),
    ],
)
def test_names_are_recognised_however_they_are_written(space, expected):
    assert cgrl.Optimizer(space).knowledge.startswith(expected)


@pytest.mark.parametrize(
    "space",
    [
        cube(3),
        {"alpha": RATE, "gamma": RATE},
        {"lr": RATE, "momentum": Float(0, 1)},
        {"log_lr": Float(-5, 0), "log_dropout": Float(-3, 0)},
        {"learning_rate": Float(10, 1000), "n_estimators": Float(-1, 0)},
    ],
)
def test_an_unknown_space_starts_cold_and_in_silence(space, caplog):
    caplog.set_level(logging.DEBUG, "cgrl")
    runs = [tuned(space, np.sum, 8, **options).history for options in ({}, {"policy": None})]
    assert runs[0] == runs[1]
    assert not caplog.records


@pytest.mark.parametrize("depths", [[-1, 2], [None, 2], [0, 2], Int(-1, 2)], ids=repr)
def test_no_limit_is_the_highest_limit(depths):
    optimizer = cgrl.Optimizer(BOOSTING | {"max_depth": depths})
    [match] = optimizer.search.priors[0].branches[0].matches
    numbers = match.transfer.numbers(np.array([[0.5, 0.5, 0.5, 0], [0.5, 0.5, 0.5, 1]]))
    assert numbers[:, match.prior.space.names.index("max_depth")].tolist() == [20, 2]


def test_the_paper_preset_and_none_get_no_prior():
    assert cgrl.Optimizer(BOOSTING).knowledge
    assert not cgrl.Optimizer(BOOSTING, preset="paper").knowledge
    assert not cgrl.Optimizer(BOOSTING, policy=None).knowledge


def two_models(trial):
    if trial.suggest_categorical("model", ["svm", "forest", "guess"]) == "svm":
        trial.suggest_float("svc_C", 1e-2, 1e3, log=True)
        return trial.suggest_float("svc_gamma", 1e-4, 1, log=True)
    if trial.params["model"] == "forest":
        trial.suggest_int("rf_max_depth", 2, 32)
        return trial.suggest_float("rf_max_features", 0.1, 1)
    return trial.suggest_float("level", 0, 1)


def test_the_sampler_recognises_each_branch_as_it_unfolds(caplog):
    study = optuna.create_study(sampler=cgrl.CGRLSampler(0))
    study.optimize(two_models, 25)
    expected = {"SVM (svc_C, svc_gamma)", "random forest (rf_max_depth, rf_max_features)"}
    assert set(study.sampler.knowledge.split("; ")) == expected
    assert 1 <= caplog.text.count("Starting from") <= 2
    assert distinct(trial.params for trial in study.trials) == 25


def test_a_benchmark_job_says_nothing_and_silences_no_later_search(caplog, tmp_path):
    task = ["--env", "lightgbm", "--methods", "cgrl", "default-sampler"]
    assert main(["evaluate", *task, "--budget=3", "--seeds=1", "-j1", "-o", str(tmp_path)]) == 0
    assert "Starting from" not in caplog.text
    cgrl.Optimizer({"num_leaves": cgrl.Int(4, 64), "learning_rate": cgrl.Float(0.01, 1)}).ask()
    assert "Starting from" in caplog.text


def test_minimize_says_once_what_it_recognised_and_the_result_keeps_it(caplog):
    result = cgrl.maximize(lambda config: config["num_leaves"], BOOSTING, 8, progress=False)
    assert result.knowledge == "LightGBM (learning_rate, n_estimators, num_leaves)"
    assert caplog.text.count(result.knowledge) == 1


def test_search_cv_recognises_a_list_of_models():
    grids = [
        {"clf": [SVC()], "clf__C": Float(0.1, 100, log=True), "clf__gamma": RATE},
        {
            "clf": [RandomForestClassifier(5)],
            "clf__max_depth": [2, 4, None],
            "clf__bootstrap": [True, False],
        },
    ]
    search = cgrl.CGRLSearchCV(Pipeline([("clf", SVC())]), grids, n_iter=6, cv=2, random_state=0)
    search.fit(*load_wine(return_X_y=True))
    assert "SVM" in search.knowledge_
    assert "random forest" in search.knowledge_


@pytest.mark.parametrize("name", ["lightgbm-native", "xgboost-native", "mlp-plain"])
def test_the_first_trials_beat_a_cold_starts(name):
    task = make_task(USER_SPACES[name].model, space=name)

    def regret(**options):
        regrets = []
        for seed, data in enumerate(task.instances("validation")):
            study = optuna.create_study(sampler=cgrl.CGRLSampler(seed, **options))
            study.optimize(lambda t, d=data: task.loss(d, suggest_config(t, task.space)), 5)
            regrets.append(task.scale(data).regret(study.best_value))
        return np.mean(regrets)

    assert regret() < 0.7 * regret(policy=None)


def test_a_prior_is_trusted_where_it_fits_and_does_little_harm_where_it_misleads():
    task = make_task("lightgbm", space="lightgbm-native")
    cases = [(data, seed) for data in task.instances("validation") for seed in range(3)]

    def runs(turn, **options):
        return [
            tuned(task.space, lambda p, d=data: task.losses(d, turn(p)[None])[0], 25, s, **options)
            for data, s in cases
        ]

    def mirrored_regret(**options):
        pairs = zip(cases, runs(lambda point: 1 - point, **options), strict=True)
        return np.mean([task.scale(data).regret(run.best_value) for (data, _), run in pairs])

    trust = [run.search.beliefs.hypotheses.chances[1] for run in runs(lambda point: point)]
    assert np.median(trust) > 0.9
    assert mirrored_regret() < 2 * mirrored_regret(policy=None)


def test_an_optimum_beyond_the_records_and_an_unknown_parameter_are_found():
    space = BOOSTING | {"learning_rate": Float(1e-6, 1, log=True), "mystery": Float(0, 1)}
    best = np.array([0.1, 0.5, 0.5, 0.8])
    assert tuned(space, lambda point: ((point - best) ** 2).sum(), 40).best_value < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_with_a_prior_a_small_space_is_walked_once_and_keeps_its_rules(seed):
    space = Space(
        {"C": Choice([0.1, 1, 10]), "kernel": Choice(["rbf", "linear"])},
        [{"C": [10], "kernel": ["rbf"]}],
    )
    optimizer = tuned(space, np.sum, 5, seed)
    assert optimizer.knowledge
    assert distinct(config for config, _ in optimizer.history) == 5
    assert all(space.allows(config) for config, _ in optimizer.history)


def test_an_optimizer_with_a_prior_pickles():
    optimizer = tuned(BOOSTING, np.sum, 7)
    assert pickle.loads(pickle.dumps(optimizer)).ask().config == optimizer.ask().config


def test_a_named_policy_takes_the_place_of_auto_and_serves_other_names_and_ranges():
    space = {
        "clf__learning_rate": Float(0.01, 0.3),
        "clf__max_depth": [3, 6, 9],
        "clf__subsample": Float(0.5, 1),
    }
    knowledge = cgrl.Optimizer(space, policy="yahpo-rbv2_xgboost").knowledge
    assert knowledge == f"the policy's tasks ({', '.join(space)})"
    assert cgrl.Optimizer(space, policy="lightgbm").knowledge.startswith("LightGBM (")


def test_several_policies_are_weighed_by_their_evidence(tmp_path):
    def learned(center):
        studies = [
            cgrl.minimize(
                lambda config: sum((x - center) ** 2 for x in config.values()),
                cube(4),
                30,
                seed=seed,
                progress=False,
            ).study
            for seed in range(2)
        ]
        return cgrl.learn(cgrl.read_runs(*studies))

    learned(0.85).save(tmp_path / "theirs.npz")
    both = [tmp_path / "theirs.npz", learned(0.15)]
    optimizer = tuned(cube(4), lambda point: ((point - 0.17) ** 2).sum(), 7, policy=both)
    assert optimizer.search.beliefs.hypotheses.chances.argmax() == 2
    assert optimizer.best_value < 0.02
    with pytest.raises(InputError, match="Policy 2 of the list has no prior"):
        cgrl.Optimizer(cube(4), policy=[both[1], Policy.from_points(cube(4), np.zeros((1, 4)))])


@pytest.mark.parametrize("model", REAL_MODELS)
def test_a_shipped_file_is_small_and_its_vocabulary_covers_its_space(model):
    assert shipped_policies()[model].stat().st_size < 1e6
    [prior] = Policy.load(model).priors
    assert set(prior.space.names) - {"stops_early"} == set(FAMILIES[prior.family].names)


def test_a_replayed_family_is_repeatable_and_ranks_its_recorded_runs_rightly():
    task, runs = make_task("svm"), recorded_runs("svm", "spambase")
    points = task.space.points(runs.numbers)
    losses = task.losses("spambase", points)
    assert spearmanr(losses, runs.regrets)[0] > 0.9
    assert task.loss("spambase", task.space.decode(points[0])) == pytest.approx(losses[0], 1e-3)
