"""Reading past runs."""

import hashlib
import math
import os
import uuid

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from scipy.stats import loguniform
from sklearn.datasets import load_wine
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV, RandomizedSearchCV
from sklearn.tree import DecisionTreeClassifier

from cgrl import Choice, Float, InputError, Int, Optimizer, learn, minimize, read_runs
from cgrl.cli import main
from cgrl_env.tasks.recorded.records import Records


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def objective(trial):
    kernel = trial.suggest_categorical("kernel", ["rbf", "poly", "linear"])
    penalty = trial.suggest_float("C", 1e-3, 1e3, log=True)
    degree = trial.suggest_int("degree", 2, 5) if kernel == "poly" else 3
    weight = trial.suggest_categorical("weight", [None, "balanced"])
    trial.suggest_categorical("shrink", [True, False])
    if trial.number == 5:
        trial.report(0.0, 1)
        raise optuna.TrialPruned
    return math.nan if trial.number == 6 else math.log(penalty) ** 2 + degree + (weight is None)


def make_study(name="old", seed=0, function=objective, trials=40, **options):
    sampler = optuna.samplers.RandomSampler(seed)
    study = optuna.create_study(study_name=name, sampler=sampler, **options)
    study.optimize(function, trials)
    return study


def trials_of(records, index=0):
    """Each configuration with its loss, in a form that compares across sources."""
    space, study = records.space, records.studies[index]

    def plain(value):
        return f"{value:.6g}" if type(value) in (int, float) else str(value).lower()

    return sorted(
        (plain(float(loss)), sorted((n.lower(), plain(v)) for n, v in space.decode(point).items()))
        for point, loss in zip(space.points(study.numbers), study.losses, strict=True)
    )


def table(rows=30, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "rate": 10 ** rng.uniform(-5, -1, rows),
        "trees": rng.integers(100, 5000, rows),
        "booster": rng.choice(["dart", "tree"], rows),
        "score": rng.random(rows),
    }
    return pd.DataFrame(columns)


def read_text(text, tmp_path, **options):
    (tmp_path / "runs.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_runs("runs.csv", **{"score": "score", "direction": "minimize"} | options)


def test_every_kind_of_optuna_source_gives_the_same_trials(tmp_path):
    study = make_study(storage="sqlite:///old.db", direction="maximize")
    study.ask()
    journal = JournalStorage(JournalFileBackend("old.log"))
    optuna.copy_study(from_study_name="old", from_storage="sqlite:///old.db", to_storage=journal)
    study.trials_dataframe().to_csv("old.csv")
    before = {path: hashlib.sha256(path.read_bytes()).digest() for path in tmp_path.iterdir()}

    expected = read_runs(study)
    assert expected.space.parameters == {
        "C": Float(1e-3, 1e3, log=True),
        "degree": Int(2, 5, when={"kernel": ["poly"]}),
        "kernel": Choice(["linear", "poly", "rbf"]),
        "shrink": Choice([False, True]),
        "weight": Choice(["balanced", None]),
    }
    assert expected.studies[0].losses.min() == -study.best_value
    for source in ("sqlite:///old.db", "old.db", tmp_path / "old.log", "old.csv"):
        records = read_runs(source, direction="maximize")
        assert trials_of(records) == trials_of(expected)
        assert "38 trials, maximize value" in records.summary
        assert "left out 1 failed, 1 pruned, 1 unfinished" in records.summary
        assert records.space.parameters["C"].log
    assert before == {p: hashlib.sha256(p.read_bytes()).digest() for p in tmp_path.iterdir()}


def test_a_postgres_storage_is_read_and_its_password_goes_nowhere(tmp_path, capsys):
    url = os.environ.get("CGRL_TEST_POSTGRES") or pytest.skip("CGRL_TEST_POSTGRES isn't set")
    url, name = url.replace("postgres@", "postgres:hunter2@"), str(uuid.uuid4())
    study = make_study(name, storage=url, trials=12)
    assert trials_of(read_runs(url, studies=[name])) == trials_of(read_runs(study))
    assert main(["train", "--runs", url, "--studies", name]) == 0
    for wrong in (f"{url}_missing", url.replace("hunter2", "a@hunter2"), url.replace("://", ":/")):
        assert main(["train", "--runs", wrong]) == 2
    assert main(["train", url]) == 2
    assert "hunter2" not in "".join(capsys.readouterr())
    stored = Records.load("logs/ppo/recorded_1/records.npz")
    assert "hunter2" not in stored.summary
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]


def test_a_password_in_a_table_stays_out_of_the_space(tmp_path):
    runs = table().assign(source=["mysql://me:hunter2@a/db", "mysql://me:hunter2@b/db"] * 15)
    records = read_text(runs.assign(key="hunter2").to_csv(index=False), tmp_path)
    assert "source" in records.space.names
    assert "hunter2" not in repr(records.space) + records.summary


@pytest.mark.parametrize("source", ["sqlite:///new/old.db", "sqlite:///old.db", "old.db", "a.log"])
def test_a_missing_source_is_an_error_and_is_not_created(source, tmp_path):
    with pytest.raises(InputError, match="There is no"):
        read_runs(source)
    assert not list(tmp_path.iterdir())


def test_studies_are_chosen_by_name_and_unusable_ones_are_named():
    storage = {"storage": "sqlite:///old.db", "trials": 8}
    make_study("first", **storage)
    make_study("second", 1, **storage)
    make_study("flat", function=lambda trial: 0 * trial.suggest_float("C", 1, 2), **storage)
    make_study("pair", function=lambda t: (1, 1), directions=["minimize"] * 2, **storage)
    make_study("empty", storage="sqlite:///old.db", trials=0)
    records = read_runs("old.db")
    assert records.names == ["first", "second"]
    for reason in ("scores are equal", "2 objectives", "0 usable trials"):
        assert reason in records.summary
    assert read_runs("old.db", studies=["second"]).names == ["second"]
    with pytest.raises(InputError, match="Did you mean 'second'"):
        read_runs("old.db", studies=["secnd"])


@pytest.mark.parametrize("source", ["object", "old.db", "old.log", "old.csv"])
def test_an_objective_is_chosen_by_name_and_a_limit_still_holds(source):
    def measure(config):
        return {"size": config["x"], "recall": -abs(config["x"] - 0.9), "heat": config["x"]}

    storage = JournalStorage(JournalFileBackend(source)) if source == "old.log" else "old.db"
    goal = {"objectives": {"size": "minimize", "recall": "maximize"}, "limits": "heat <= 0.8"}
    starts = [{"x": x / 10} for x in range(11)]
    study = minimize(measure, {"x": Float(0, 1)}, 11, start=starts, storage=storage, **goal).study
    study.trials_dataframe().to_csv("old.csv")
    source = study if source == "object" else source
    sizes = np.arange(9) / 10
    by_size = read_runs(source, score="size", direction="minimize")
    assert by_size.studies[0].losses == pytest.approx(sizes)
    by_recall = read_runs(source, score="recall", direction="maximize")
    assert by_recall.studies[0].losses == pytest.approx(0.9 - sizes)
    assert by_recall.space.names == ["x"]
    assert "left out 2 infeasible" in by_recall.summary
    with pytest.raises(InputError, match="recall"):
        read_runs(source, score="recal")


def test_unnamed_objectives_go_by_number_and_the_first_serves_if_there_is_nothing_else():
    def pair(trial):
        x = trial.suggest_float("x", 0, 1)
        return abs(x - 0.2), -abs(x - 0.7)

    options = {"directions": ["minimize", "maximize"], "storage": "sqlite:///old.db"}
    make_study(function=pair, trials=20, **options)
    first = read_runs("old.db")
    assert "minimize values_0" in first.summary
    assert "choose values_0 or values_1 with --score" in first.summary
    assert main(["train", "--runs", "old.db", "--score", "old.db=values_1"]) == 0
    for policy, best in [(learn(first), 0.2), ("logs/ppo/recorded_1", 0.7)]:
        advice = Optimizer({"x": Float(0, 1)}, policy=policy).ask().config
        assert advice["x"] == pytest.approx(best, abs=0.15)


@pytest.mark.parametrize("storage", [None, "sqlite:///old.db"])
def test_an_infeasible_trial_is_no_winner(storage):
    def constrained(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("enough", 0.5 - x)
        return x

    study = make_study(function=constrained, trials=20, storage=storage)
    assert read_runs(storage or study).studies[0].losses.min() >= 0.5


def test_studies_may_differ_in_range_direction_and_a_parameter():
    def wider(trial):
        kernel = trial.suggest_categorical("kernel", ["rbf", "sigmoid"])
        trial.suggest_float("tolerance", 0, 1)
        return trial.suggest_float("c", 1, 1e5, log=True) + len(kernel)

    records = read_runs(make_study(), make_study("new", function=wider, direction="maximize"))
    parameters = records.space.parameters
    assert parameters["C"] == Float(1e-3, 1e5, log=True)
    assert parameters["kernel"].choices == ["linear", "poly", "rbf", "sigmoid"]
    assert parameters["degree"].when == {"kernel": ["poly"]}
    assert parameters["tolerance"].when is parameters["weight"].when is None
    assert [len(study.losses) for study in records.studies] == [38, 40]
    assert records.studies[1].losses.max() < 0


def test_a_study_with_nothing_in_common_is_refused_by_name():
    stranger = make_study("stranger", function=lambda trial: trial.suggest_float("rate", 0, 1))
    with pytest.raises(InputError, match="'stranger' and 'a' have too little in common"):
        read_runs(stranger, make_study("a"), make_study("b", 1))


def test_a_study_and_its_export_count_once():
    study = make_study()
    study.trials_dataframe().to_csv("old.csv", float_format="%.12g")
    records = read_runs(study, "old.csv", study, make_study(seed=1), direction="minimize")
    assert len(records.studies) == 2
    assert "old.csv: not used, since it repeats old" in records.summary


def test_a_given_space_decides_the_parameters():
    space = {"C": Float(1, 10, log=True), "kernel": ["rbf", "poly"]}
    study = make_study()
    records = read_runs(study, space=space)
    kept = [
        t for t in study.trials if t.state.name == "COMPLETE" and t.params["kernel"] != "linear"
    ]
    assert sorted(records.studies[0].numbers[:, 0]) == sorted(t.params["C"] for t in kept)
    assert "outside the space" in records.summary


def test_scikit_learns_results_keep_none_branches_and_direction():
    grids = [
        {"criterion": ["gini"], "max_depth": [None, 2, 4], "ccp_alpha": loguniform(1e-4, 0.3)},
        {"criterion": ["entropy"], "ccp_alpha": loguniform(1e-4, 0.3)},
    ]
    metrics = {"scoring": ["accuracy", "neg_log_loss"], "refit": False, "cv": 2, "random_state": 0}
    search = RandomizedSearchCV(DecisionTreeClassifier(), grids, n_iter=30, **metrics)
    results = search.fit(*load_wine(return_X_y=True)).cv_results_
    pd.DataFrame(results).to_csv("cv.csv")
    with pytest.raises(InputError, match="'mean_test_accuracy', 'mean_test_neg_log_loss'"):
        read_runs("cv.csv")
    records = read_runs("cv.csv", score="mean_test_neg_log_loss", direction="minimize")
    assert records.space.parameters["max_depth"] == Choice(
        [2, 4, None], when={"criterion": ["gini"]}
    )
    assert sorted(records.studies[0].losses) == pytest.approx(
        sorted(-results["mean_test_neg_log_loss"])
    )
    with pytest.raises(InputError, match="always maximised"):
        read_runs("cv.csv", score="mean_test_accuracy", direction={"cv.csv": "minimize"})


def test_a_halving_search_counts_its_first_round():
    grid = {"max_depth": [1, 2, 3], "min_samples_leaf": [1, 3, 9]}
    search = HalvingGridSearchCV(DecisionTreeClassifier(), grid, cv=2, random_state=0)
    search.fit(*load_wine(return_X_y=True))
    results = pd.DataFrame(getattr(search, "all_cv_results_", search.cv_results_))  # from 1.10
    results.to_csv("cv.csv")
    first = results[results["iter"] == 0].mean_test_score
    assert sorted(read_runs("cv.csv").studies[0].losses) == pytest.approx(sorted(-first))


def test_the_direction_of_a_bare_score_is_never_guessed():
    table().rename(columns={"score": "accuracy"}).to_csv("a.csv")
    make_study().trials_dataframe().to_csv("b.csv")
    with pytest.raises(InputError, match="name its score column with --score"):
        read_runs("a.csv")
    for source in ("a.csv", "b.csv"):
        with pytest.raises(InputError, match=f"{source}.*--direction"):
            read_runs(source, score="accuracy")
    with pytest.raises(InputError, match="Did you mean 'maximize'"):
        read_runs("b.csv", direction="maximise")


def test_each_table_can_have_its_own_score_and_direction(capsys):
    table().to_csv("a.csv")
    table(seed=1).rename(columns={"score": "loss"}).to_csv("b.csv")
    records = read_runs(
        "a.csv",
        "b.csv",
        score={"*": "score", "b.csv": "loss"},
        direction={"a.csv": "maximize", "b.csv": "minimize"},
    )
    assert records.studies[0].losses.max() < 0 < records.studies[1].losses.min()
    assert main(["train", "--runs", "a.csv", "--direction", "c.csv=minimize"]) == 2
    assert "Unknown file 'c.csv'" in capsys.readouterr().err


def test_a_column_splits_a_table_and_names_and_notes_are_no_parameters(tmp_path):
    runs = table(60).assign(data=["x", "y"] * 30, title=[f"run {i}" for i in range(60)], epoch=3)
    records = read_text(runs.to_csv(), tmp_path, study_column="Data")
    assert records.names == ["runs.csv:x", "runs.csv:y"]
    assert records.space.names == ["booster", "rate", "trees"]
    assert read_text(runs.to_csv(), tmp_path, parameters=["rate"]).space.names == ["rate"]
    for typo in ({"parameters": ["rate", "tres"]}, {"study_column": "date"}):
        with pytest.raises(InputError, match=r"'tres'|'date'"):
            read_text(runs.to_csv(), tmp_path, **typo)


def test_a_plain_tables_other_metrics_are_no_parameters(tmp_path):
    runs = table().assign(loss=["hinge", "log"] * 15, train_loss=table().score / 2)
    records = read_text(runs.assign(**{"Time (s)": range(30)}).to_csv(), tmp_path)
    assert records.space.names == ["booster", "loss", "rate", "trees"]


def semicolons(runs):
    return runs.to_csv(index=False, sep=";", decimal=",")


SAVED_AS = {
    "semicolons": semicolons,
    "tabs": lambda runs: runs.to_csv(index=False, sep="\t"),
    "quoted decimal commas": lambda runs: runs.to_csv(index=False, decimal=","),
    "mark and CRLF": lambda runs: "\ufeff" + runs.to_csv(index=False, lineterminator="\r\n"),
    "empty rows": lambda runs: "\n;;;\n" + semicolons(runs).replace("\n", "\n;;;\n\n"),
    "title": lambda runs: "Runs of March, by team;;;\nmade by;me;;\n\n" + semicolons(runs),
    "separator hint": lambda runs: "sep=;\n" + semicolons(runs),
    "upper case": lambda runs: runs.to_csv(index=False).upper(),
    "spaces": lambda runs: runs.to_csv(index=False).replace(",", " ,\u00a0"),
    "trailing separators": lambda runs: runs.to_csv(index=False).replace("\n", ",\n"),
    "twice": lambda runs: runs.to_csv(index=False) * 2,
    "sorted": lambda runs: runs.sort_values("score")[runs.columns[::-1]].to_csv(),
    "total": lambda runs: runs.to_csv(index=False) + ",,,14.2\n",
    "named total": lambda runs: runs.to_csv(index=False) + "Total,71234,,14.2\nMean,2374,,0.47\n",
    "thousands": lambda runs: runs.assign(trees=runs.trees.map("{:,}".format)).to_csv(),
    "percent": lambda runs: runs.assign(score=runs.score.map("{:.12%}".format)).to_csv(),
    "bad rows": lambda runs: runs.to_csv(index=False) + "0.01,,dart,0\n0.01,900,dart,#N/A\n",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_a_spreadsheet_saves_it_reads_as_the_clean_one(form, tmp_path):
    clean = read_text(table().to_csv(index=False), tmp_path)
    assert clean.space.parameters["rate"].log
    assert clean.space.parameters["trees"] == Int(table().trees.min(), table().trees.max())
    saved = read_text(SAVED_AS[form](table()), tmp_path)
    assert trials_of(saved) == trials_of(clean)
    assert len(trials_of(saved)) == 30


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("x;score\n1,250;1\n2,500;2\n3,750;3\n", "row 2 has '1,250' under 'x'.*two ways"),
        ("x;score\n0,5;1\n0.25;2\n0,75;3\n", "both decimal marks"),
        ("x,score\n1,1\n2,about 2\n3,3\n", "row 3 has 'about 2' under 'score'"),
        ("x,score\n1,1\n2,0,5\n3,3\n", "row 3 has more cells"),
        ("x,x,score\n1,1,1\n", "two columns named 'x'"),
        ("x,score\n", "no rows below"),
        ("x,score\n1,\n2,\n", "0 usable trials.*2 with no finite score"),
        ("", "no header"),
        ("x,score\n1,95%\n2,91.2\n3,97%\n", "row 3 has '91.2' under 'score', beside '95%'"),
        ("x,score\n5%,1\n0.2,2\n7%,3\n", "% sign"),
        ("x,score\n255 127,1\n511 255,2\n127 127,3\n", "one number or a list"),
        ("x,status,score\n1,fertig,1\n2,abgebrochen,2\n", "'fertig'.*if its score is final"),
        ("x,score\n0.1,1\n0.2 (default),2\n0.3,3\n", "row 3.*Leave only the number"),
        (bytes(range(256)), "--encoding"),
        (b"PK\3\4 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0", "Save it as .xlsx"),
    ],
)
def test_a_table_that_is_ambiguous_or_broken_names_the_cause(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_text(content, tmp_path)


@pytest.mark.parametrize("exported", [False, True])
def test_a_branch_that_was_seldom_tried_is_kept(exported):
    def branching(trial):
        deep = trial.suggest_categorical("kind", ["deep", "flat"]) == "deep"
        return trial.suggest_float("x", 0, 1) + (trial.suggest_int("depth", 1, 9) if deep else 0)

    study = optuna.create_study()
    for number in range(30):
        study.enqueue_trial({"kind": "deep" if number else "flat"})
    study.optimize(branching, 30)
    study.trials_dataframe().to_csv("old.csv")
    records = read_runs("old.csv" if exported else study, direction="minimize")
    assert records.space.parameters["depth"].when == {"kind": ["deep"]}
    assert len(records.studies[0].losses) == 30


def test_true_and_one_are_different_choices(tmp_path):
    records = read_text("x,score\nTrue,1\n1,2\nauto,3\n", tmp_path)
    assert [config for _, config in trials_of(records)] == [
        [("x", v)] for v in ("true", "1", "auto")
    ]


def test_text_stays_text(tmp_path):
    code = "__import__('os').mkdir('ran')"
    runs = table().assign(layers=["64,32", "32,16"] * 15, hook=[code, "=1+1"] * 15)
    parameters = read_text(runs.to_csv(), tmp_path).space.parameters
    assert parameters["layers"].choices == ["32,16", "64,32"]
    assert set(parameters["hook"].choices) == {code, "=1+1"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("seed", range(10))
def test_scales_and_conditions_are_inferred_from_the_values(seed, tmp_path):
    rng = np.random.default_rng(seed)
    runs = table(100, seed).assign(dropout=rng.random(100), drop=rng.random(100))
    runs.loc[runs.booster == "tree", "drop"] = np.nan
    runs.loc[runs.index[runs.booster == "dart"][0], "drop"] = np.nan  # an accident
    records = read_text(runs.to_csv(), tmp_path)
    parameters = records.space.parameters
    assert (parameters["rate"].log, parameters["trees"].log) == (True, False)
    assert parameters["drop"].when == {"booster": ["dart"]}
    assert "left out 1 incomplete" in records.summary
