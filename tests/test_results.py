"""What a result tells: importances, whether to go on, and the report."""

import base64
import math
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

import cgrl
from cgrl import Choice, Float, Int
from cgrl.cli import main

CUBE = {name: Float(0, 1) for name in ("idle", "minor", "major")}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bowl(config):
    return (config["major"] - 0.5) ** 2 + 0.3 * (config["minor"] - 0.6) ** 2


def search(objective, space=CUBE, budget=30, seed=0, **options):
    return cgrl.minimize(objective, space, budget, seed=seed, progress=False, **options)


class Page(HTMLParser):
    def __init__(self, source="report.html"):
        super().__init__()
        if isinstance(source, cgrl.Result):
            source.report("report.html")
            source = "report.html"
        self.text, self.tags, self.charts = "", set(), {}
        self.feed(Path(source).read_text("utf-8"))

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            content = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            self.charts[dict(attributes)["alt"]] = ElementTree.fromstring(base64.b64decode(content))


@pytest.mark.parametrize("seed", range(8))
def test_importances_are_the_true_shares_though_the_search_concentrates(seed):
    shares = search(bowl, budget=50, seed=seed).importances
    assert list(shares) == ["major", "minor", "idle"]
    assert shares["major"] == pytest.approx(0.88, abs=0.06)
    assert shares["idle"] < 0.01
    assert sum(shares.values()) == pytest.approx(1)


@pytest.mark.parametrize("scale", [1e-200, -1e200])
def test_importances_with_choices_conditions_failures_and_any_unit(scale):
    space = CUBE | {"kind": Choice([min, max]), "fixed": 1}
    space["major"] = Float(0, 1, when={"kind": max})

    def loss(config):
        return math.nan if config["minor"] > 0.9 else scale * config.get("major", 0.5)

    shares = search(loss, space, 40).importances
    assert shares["major"] + shares["kind"] > 0.9
    assert min(shares["major"], shares["kind"]) > 0.1
    assert shares["fixed"] == 0


def test_stopped_trials_inform_the_importances():
    def curve(config):
        yield from (bowl(config) + 1 / step for step in range(1, 6))

    result = search(curve, pruner=optuna.pruners.PercentilePruner(1, n_startup_trials=3))
    assert sum(trial.state.name == "PRUNED" for trial in result.trials) > 10
    assert result.importances["major"] > 0.7


@pytest.mark.parametrize(("loss", "budget"), [(bowl, 1), (lambda _: 1.0, 10)])
def test_with_nothing_to_tell_it_says_so(loss, budget):
    result = search(loss, budget=budget)
    assert result.importances == dict.fromkeys(CUBE, pytest.approx(1 / 3))
    assert math.isnan(result.expected_gain)
    assert result.edges == {}
    assert "Too few trials differ" in Page(result).text


def test_the_expected_gain_is_in_the_objectives_unit_and_falls_as_the_search_converges():
    early, late = (search(bowl, budget=budget).expected_gain for budget in (8, 60))
    assert 0 < late < early / 20
    flipped = cgrl.maximize(lambda c: 5 - 64 * bowl(c), CUBE, 8, seed=0, progress=False)
    assert flipped.expected_gain == pytest.approx(64 * early)
    assert search(lambda c: c["n"], {"n": Int(1, 9)}).expected_gain == 0


@pytest.mark.parametrize("seed", range(3))
def test_only_a_parameter_that_presses_against_its_range_is_at_an_edge(seed):
    space = CUBE | {"rate": Float(1e-4, 1, log=True), "depth": Int(1, 4), "flag": [0, 1]}

    def loss(config):
        return bowl(config) + (math.log10(config["rate"]) - config["depth"] + config["flag"]) / 20

    result = search(loss, space, 50, seed)
    assert result.edges == {"rate": "low", "depth": "high"}
    assert "depth lies at the high end of its range, 4." in Page(result).text


def test_the_page_stands_alone_and_users_text_stays_text():
    name, options = (
        "<script>$a_{$</script>",
        ['"><b onclick=x>', "学习\0", "$\\x$", "s3://u:secret@h"],
    )

    def loss(config):
        if config["idle"] > 0.9:
            raise ValueError("<iframe src=x> at postgresql://me:secret@host/db")
        return {"<u>{{ 6 * 7 }}": bowl(config) + options.index(config[name])}

    settings = {"objectives": "<u>{{ 6 * 7 }}", "catch": ValueError, "start": [{"idle": 1.0}]}
    result = search(loss, CUBE | {name: options}, study_name="</title><i>", **settings)
    page = Page(result)
    assert not page.tags & {"script", "iframe", "i", "u", "a", "link"}
    for text in (name, options[0], "</title><i>", "{{ 6 * 7 }}", "ValueError: <iframe src=x>"):
        assert text in page.text
    drawn = "".join(page.charts[f"<u>{{{{ 6 * 7 }}}} by {name}"].itertext())
    assert all(text in drawn for text in (name, options[0], "学习", options[2]))
    assert "secret" not in page.text + drawn
    assert f"{result.best_value:.6g}" in page.text
    assert len(page.charts) == 5


def test_the_command_reports_the_latest_study_and_writes_nothing_to_its_storage(capsys):
    search(bowl, budget=6, storage="a b%.db", study_name="z")
    space = {"num_leaves": Int(4, 64), "learning_rate": Float(0.01, 0.3, log=True)}
    space |= {"min_child_samples": Int(2, 50), "colsample_bytree": Float(0.5, 1)}

    def metrics(config):
        leaves = config["num_leaves"]
        return {"error": 1 / leaves, "size": leaves, "rate": config["learning_rate"]}

    goal = {
        "objectives": ["error", "size"],
        "limits": ["size <= 40"],
        "start": [{"num_leaves": 60}],
    }
    result = search(metrics, space, 12, storage="a b%.db", study_name="a", **goal)
    assert next(iter(result.importances)) == "num_leaves"
    before = Path("a b%.db").read_bytes()
    assert main(["report", "a b%.db"]) == 0
    page = Page()
    assert f"The front has {len(result.front)} of" in page.text
    assert "size <= 40" in page.text
    assert "in grey break a limit" in page.text
    assert "LightGBM" in result.knowledge
    assert result.knowledge in page.text
    assert "error against size" in page.charts
    assert main(["report", "sqlite:///a b%25.db", "--study-name", "z", "-o", "new/z.html"]) == 0
    assert "6 finished" in Page("new/z.html").text
    assert main(["report", "a b%.db", "-o", "a b%.db"]) == 2
    assert Path("a b%.db").read_bytes() == before


def test_any_optuna_study_has_a_report_even_if_all_of_it_failed():
    storage = JournalStorage(JournalFileBackend("runs.log"))
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(0))
    study.optimize(lambda trial: trial.suggest_int("n", 1, 9) * math.inf, 3)
    assert main(["report", "runs.log"]) == 0
    assert "Trials: 3 failed." in Page().text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.db"], "no database at missing.db"),
        (["notes.txt"], "can't be opened"),
        (["empty.db"], "can't be opened"),
        (["runs.db"], "no finished trial"),
        (["runs.db", "--study-name", "firts"], "Did you mean 'first'"),
    ],
)
def test_a_storage_with_nothing_to_report_is_refused_and_left_alone(arguments, message, capsys):
    optuna.create_study(storage="sqlite:///runs.db", study_name="first")
    Path("notes.txt").write_text("some text " * 20)
    Path("empty.db").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["report", *arguments]) == 2
    assert re.fullmatch(f"error: .*{message}.*\n", capsys.readouterr().err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_page_stays_small_with_many_trials_and_failures():
    study, rng = optuna.create_study(), np.random.default_rng(0)
    ranges = dict.fromkeys(CUBE, optuna.distributions.FloatDistribution(0, 1))
    for number, row in enumerate(rng.random((3000, 3)).tolist()):
        params = dict(zip(CUBE, row, strict=True))
        value = bowl(params) if number % 3 else math.inf
        study.add_trial(optuna.create_trial(params=params, distributions=ranges, value=value))
    assert "The last 50 of 1,000." in Page(cgrl.Result.of(study)).text
    assert Path("report.html").stat().st_size < 600_000
