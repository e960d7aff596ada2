"""Tables of past runs, as tuners, trackers and spreadsheets write them."""

import os
import sqlite3
import uuid

import numpy as np
import openpyxl
import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from scipy.stats import loguniform

import cgrl
from cgrl import Choice, Float, InputError, Int, read_runs
from cgrl.cli import main
from cgrl.integrations.sklearn.spaces import read_space
from cgrl.records import storages

ROWS = 24


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(seed, rows=ROWS):
    return np.random.default_rng(seed).random(rows)


def settings():
    return pd.DataFrame({"lr": 10 ** (-4 * noise(0)), "batch_size": [16, 32, 64] * 8})


def plain(**columns):
    return settings().assign(**columns, acc=noise(1))


def read(table, **options):
    table.to_csv("runs.csv", index=False)
    return read_runs("runs.csv", **{"score": "acc", "direction": "maximize"} | options)


def wandb():
    own = {
        "Name": [f"calm-sweep-{row}" for row in range(ROWS)],
        "State": ["finished"] * 22 + ["crashed", "running"],
        "Notes": "-",
        "User": ["ann", "bo"] * 12,
        "Tags": "",
        "Created": [f"2031-03-01T10:{row // 2:02}:00.000Z" for row in range(ROWS)],
        "Runtime": (900 * noise(2)).astype(int),
        "Sweep": ["x1", "y2"] * 12,
    }
    logged = ("acc", "eval/samples_per_second", "train/grad_norm", "train/learning_rate", "loss")
    metrics = {name: noise(3 + index) for index, name in enumerate(logged)}
    return pd.DataFrame(own).join(settings()).assign(epoch=[3, 5] * 12, **metrics)


def wandb_api():
    configs = [row | {"_wandb": {"t": 1}} for row in settings().to_dict("records")]
    summaries = [{"acc": x, "loss": float("nan"), "_step": 9} for x in noise(1).tolist()]
    columns = {"summary": summaries, "config": configs, "name": wandb().Name}
    return pd.DataFrame(columns).assign(state=wandb().State)


def mlflow_page():
    own = {
        "Start Time": [f"2031-03-01 10:{row // 2:02}:00" for row in range(ROWS)],
        "Duration": ["1.2min", "40.1s"] * 12,
        "Run ID": [f"{7919 * row:032x}" for row in range(ROWS)],
        "Name": [f"calm-owl-{row}" for row in range(ROWS)],
        "Source Type": "LOCAL",
        "Source Name": ["a.py", "b.py"] * 12,
        "User": "ann",
        "Status": ["FINISHED"] * 22 + ["KILLED", "SCHEDULED"],
    }
    return pd.DataFrame(own).join(plain()).assign(val_loss=noise(2))


def mlflow_api():
    own = {"run_id": mlflow_page()["Run ID"], "status": mlflow_page().Status}
    logged = {"metrics.acc": noise(1), "metrics.lr": noise(2), "tags.team": ["a", "b"] * 12}
    return pd.DataFrame(own | logged).join(settings().add_prefix("params."))


def ray(iterations=(10,) * 22 + (1, 4), **config):
    own = {"acc": noise(1), "done": False, "training_iteration": iterations, "pid": range(ROWS)}
    return pd.DataFrame(own).join(settings().assign(**config).add_prefix("config/"))


@pytest.mark.parametrize(
    ("export", "tool"),
    [
        (wandb, "Weights & Biases"),
        (wandb_api, "Weights & Biases"),
        (mlflow_page, "MLflow"),
        (mlflow_api, "MLflow"),
        (ray, "Ray Tune"),
    ],
)
def test_an_export_is_known_by_its_shape(export, tool):
    records = read(export())
    assert records.space.names == ["batch_size", "lr"]
    assert sorted(records.studies[0].numbers[:, 1]) == pytest.approx(sorted(settings().lr[:22]))
    assert f"an export of {tool}" in records.summary


@pytest.mark.parametrize(
    ("table", "doubtful"),
    [
        (plain(params_M=noise(2)), "params_M"),
        (plain(max_time=noise(2)), "max_time"),
        (plain(best_epoch=[3, 7] * 12), "best_epoch"),
        (plain(precision=[16, 32] * 12), "precision"),
        (plain(Güte=noise(1) ** 2), "Güte"),
        (plain().assign(spread=noise(2)), "spread"),
        (wandb().assign(spread=noise(20)), "spread"),
    ],
)
def test_only_the_doubtful_columns_are_asked_about(table, doubtful):
    with pytest.raises(InputError, match=f"csv: '{doubtful}' may be.*--parameters.*lr batch_size"):
        read(table)
    for names in (["lr"], ["lr", doubtful]):
        assert set(read(table, parameters=names).space.names) == set(names)


def test_the_last_word_of_a_heading_tells_a_setting_from_a_metric():
    table = plain(loss_weight=noise(2), train_batch_size=[8, 16] * 12, zeta=noise(3))
    records = read(table.assign(valLoss=noise(4), latency_ms=noise(5)))
    assert set(records.space.names) == set(table) - {"acc"}
    assert "not taken as parameters: valLoss, latency_ms" in records.summary


def test_a_ray_trial_may_be_short_by_its_own_parameter():
    assert "Trials used: 23." in read(ray([2, 8] * 11 + [2, 4], epochs=[2, 8] * 12)).summary


@pytest.mark.parametrize(
    "column",
    [{"early_stopped": [True, False] * 12}, {"Feasible": ["no", "yes"] * 12}],
)
def test_a_flag_rules_a_row_out(column):
    assert sorted(-read(plain(**column)).studies[0].losses) == pytest.approx(sorted(noise(1)[1::2]))


@pytest.mark.parametrize("as_list", [False, True])
def test_an_exported_infeasible_trial_is_no_winner(as_list):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("enough", 0.5 - x)
        return x

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 20)
    table = study.trials_dataframe()
    if as_list:
        table["system_attrs_constraints"] = [
            [-1e-05, x] for x in table.pop("system_attrs_constraints:enough")
        ]
    losses = read(table, direction="minimize").studies[0].losses
    assert sorted(losses) == pytest.approx(sorted(table.value[table.value >= 0.5]))


def test_the_hint_for_the_score_names_mean_scores_only():
    kinds = ("split0", "mean", "std", "rank")
    scores = {f"{kind}_test_{metric}": noise(1) for kind in kinds for metric in ("f1", "recall")}
    for score in (None, "test_f1", "precision"):
        with pytest.raises(InputError, match="mean_test_f1") as error:
            read(settings().add_prefix("param_").assign(**scores), score=score)
        assert not any(f"{kind}_" in str(error.value) for kind in ("split0", "std", "rank"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["256 128", "512 256"], Choice(["256 128", "512 256"])),
        (["256,128", "512,256"], Choice(["256,128", "512,256"])),
        (["64 32", "100 100"], Choice(["100 100", "64 32"])),
        (["16 384", "32 768"], Int(16384, 32768)),
        (["NA", "null"], Choice(["NA", "null"])),
        (["NA", "EU"], Choice(["EU", "NA"])),
        (["3", "null"], Choice([3, None])),
        (["3", "inf"], Choice([3, "inf"])),
    ],
)
def test_cells_keep_their_meaning(cells, expected):
    records = read(plain(hidden=cells * 12))
    assert records.space.parameters["hidden"] == expected
    assert len(records.studies[0].losses) == ROWS


@pytest.mark.parametrize(("word", "name"), [("scale", "gamma"), (None, "max_depth")])
def test_a_rare_word_among_numbers_keeps_its_rows(word, name):
    table = plain(**{name: [word, *range(1, 2 * ROWS - 1, 2)]})
    records = read(table)
    assert records.space.parameters[f"{name}_kind"] == Choice(["a number", word])
    assert records.space.parameters[name].when == {f"{name}_kind": ["a number"]}
    assert len(records.studies[0].losses) == ROWS
    assert read(table, space=records.space).digest() == records.digest()


def test_a_mixed_column_can_be_conditional_itself():
    gamma = [x for value in noise(2, 12) for x in (None, value)]
    gamma[1] = gamma[3] = "scale"
    parameters = read(plain(kernel=["linear", "rbf"] * 12, gamma=gamma)).space.parameters
    assert parameters["gamma_kind"] == Choice(["a number", "scale"], when={"kernel": ["rbf"]})


def own_switch(choice, number):
    when = {choice: ["own"]}
    return {choice: ["auto", "scale", "own"], number: Float(1e-4, 1, log=True, when=when)}


@pytest.mark.parametrize("winner", ["scale", 0.01])
def test_advice_on_numbers_and_words_reaches_every_way_to_write_them(winner):
    gamma = ["auto", "scale", 0.01, *10 ** (-4 * noise(2, ROWS - 3))]
    table = pd.DataFrame({"gamma": gamma, "acc": noise(1) + [x == winner for x in gamma]})
    table.to_csv("runs.csv")
    assert main(["train", "--runs", "runs.csv", "--score", "acc", "--direction", "maximize"]) == 0

    def first(space):
        return cgrl.Optimizer(space, seed=0, policy="logs/ppo/recorded_1").ask().config

    advised = winner if winner == "scale" else pytest.approx(winner, 1e-3)
    assert first({"gamma": [1.0, "auto", 0.01, "scale"]}) == {"gamma": advised}
    branches, to_params = read_space([{"gamma": ["auto", "scale"]}, {"gamma": loguniform(1e-4, 1)}])
    assert to_params(first(branches)) == {"gamma": advised}
    for choice, number in (("gamma_type", "gamma"), ("gamma", "gamma_value"), ("how", "gamma")):
        expected = {choice: "scale"} if winner == "scale" else {choice: "own", number: advised}
        assert first(own_switch(choice, number)) == expected
    if winner != "scale":
        assert first({"gamma": Float(1e-3, 10)}) == {"gamma": advised}


def test_no_limit_is_advice_for_the_highest_one():
    table = pd.DataFrame({"config/max_depth": [*range(1, ROWS), None], "acc": range(ROWS)})
    table.to_csv("runs.csv")
    assert main(["train", "--runs", "runs.csv", "--score", "acc", "--direction", "maximize"]) == 0
    for depths, advised in ((Int(1, 50), 50), ([2, 9, 4], 9), ([2, None, 4], None)):
        optimizer = cgrl.Optimizer({"max_depth": depths}, policy="logs/ppo/recorded_1")
        assert optimizer.ask().config == {"max_depth": advised}


@pytest.mark.parametrize("trials", [30, 80])
@pytest.mark.parametrize("seed", range(3))
def test_a_crowd_near_zero_is_told_from_a_logarithmic_range(trials, seed):
    def objective(trial):
        rate = trial.suggest_float("rate", 1e-5, 0.1, log=True)
        return trial.suggest_float("dropout", 0, 0.5) + abs(np.log10(rate) + 2) / 50

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, trials)
    parameters = read(study.trials_dataframe().sort_values("value")).space.parameters
    assert (parameters["dropout"].log, parameters["rate"].log) == (False, True)


def test_each_sheet_of_runs_in_a_workbook_is_a_study():
    with pd.ExcelWriter("runs.xlsx") as book:
        pd.DataFrame({"Read me": ["Runs of March"]}).to_excel(book, sheet_name="notes")
        plain().to_excel(book, sheet_name="march", index=False, startrow=2, startcol=1)
        plain()[:12].to_excel(book, sheet_name="april", index=False)
    records = read_runs("runs.xlsx", score="acc", direction="maximize")
    assert records.names == ["runs.xlsx:march", "runs.xlsx:april"]
    assert records.studies[0].numbers == pytest.approx(read(plain()).studies[0].numbers)
    assert "runs.xlsx:notes: not used" in records.summary
    book = openpyxl.load_workbook("runs.xlsx")
    book["april"]["C2"].number_format = "0%"
    book.save("runs.xlsx")
    with pytest.raises(InputError, match="% sign"):
        read_runs("runs.xlsx", score="acc", direction="maximize")


@pytest.mark.parametrize(("encoding", "name"), [("utf-16", "Größe"), ("cp1252", "Größe")])
def test_the_summary_names_an_encoding_that_was_detected(encoding, name):
    plain(**{name: [1, 2] * 12}).to_csv("runs.csv", sep=";", decimal=",", encoding=encoding)
    records = read_runs("runs.csv", score="acc", direction="maximize")
    assert name in records.space.names
    assert "which --encoding can change" in records.summary


def test_utf_8_is_never_taken_for_a_code_page():
    records = read(plain(optimizer=["Vuë Nôvä-Saçmärâ", "sgd"] * 12))
    assert "Vuë Nôvä-Saçmärâ" in records.space.parameters["optimizer"].choices
    assert "--encoding" not in records.summary


def test_the_encoding_can_be_set(capsys):
    plain(tamaño=[1, 2] * 12).to_csv("runs.csv", encoding="cp1252")
    command = ["train", "--runs", "runs.csv", "--score", "acc", "--direction", "maximize"]
    assert main([*command, "--encoding", "runs.csv=cp1252"]) == 0
    assert "tamaño" in capsys.readouterr().out
    for wrong in ("utf-8", "cp9", "hex"):
        assert main([*command, "--encoding", wrong]) == 2


def test_paths_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    plain().to_csv("runs.csv")
    records = read_runs("~/runs.csv", score={"~/runs.csv": "acc"}, direction="maximize")
    assert records.names == ["runs.csv"]


CHOICES = {"shape": [(8, 4), (16, 8)], "sizes": [[1], [2, 3]], "kw": [{"a": 1}, {"a": 2}]}


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
@pytest.mark.parametrize("kind", ["sqlite", "journal", "postgres"])
def test_tuples_lists_and_dicts_are_read_from_a_storage_and_advised(kind):
    def objective(trial):
        return sum(c.index(trial.suggest_categorical(n, c)) == 0 for n, c in CHOICES.items())

    source, name = "sqlite:///old.db", str(uuid.uuid4())
    if kind == "postgres":
        source = os.environ.get("CGRL_TEST_POSTGRES") or pytest.skip("CGRL_TEST_POSTGRES isn't set")
    storage = source
    if kind == "journal":
        source, storage = "old.log", JournalStorage(JournalFileBackend("old.log"))
    sampler = optuna.samplers.RandomSampler(0)
    optuna.create_study(storage=storage, study_name=name, sampler=sampler).optimize(objective, 30)
    assert read_runs(source, studies=[name]).space.parameters["shape"] == Choice([(16, 8), (8, 4)])
    assert main(["train", "--runs", source, "--studies", name]) == 0
    space = {name: Choice(choices) for name, choices in CHOICES.items()}
    advice = cgrl.Optimizer(space, policy="logs/ppo/recorded_1").ask().config
    assert advice == {name: choices[1] for name, choices in CHOICES.items()}


def test_an_old_database_gets_the_upgrade_command(tmp_path):
    optuna.create_study(storage="sqlite:///old.db")
    database = sqlite3.connect("old.db")
    database.executescript("DROP TABLE study_directions; DROP TABLE trial_values")
    database.close()
    with pytest.raises(InputError, match=r"optuna storage upgrade --storage sqlite:///old\.db"):
        read_runs("old.db")


@pytest.mark.parametrize("source", ["old.db", "old.log"])
def test_too_many_studies_are_refused_before_any_is_loaded(source, monkeypatch):
    monkeypatch.setattr(storages, "MAX_STUDIES", 2)
    is_journal = source == "old.log"
    storage = JournalStorage(JournalFileBackend(source)) if is_journal else "sqlite:///old.db"
    for name in "abc":
        study = optuna.create_study(storage=storage, study_name=name)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), 3)
    with pytest.raises(InputError, match=r"3 studies to read.*--studies"):
        read_runs(source)
    assert read_runs(source, studies=["c"]).names == ["c"]
