import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import stats

from cgrl import InputError
from cgrl.baselines.registry import METHODS, find_method
from cgrl.benchmark import statistics
from cgrl.benchmark.comparison import Comparison
from cgrl.benchmark.jobs import Job
from cgrl.benchmark.suites import Instance, find_suite
from cgrl.benchmark.tables import make_tables
from cgrl.cli import main
from cgrl_env.loading import load_object
from cgrl_env.tasks.task import winners_test_losses
from support import ROOT

OURS = ROOT / "tests/scripts/methods.py"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arguments(*methods, seeds=2, source=OURS):
    names = [name if name in METHODS else f"{source}:{name}" for name in methods]
    return ["--suite", f"{OURS}:SUITE", "--budget", "5", "--seeds", str(seeds), "--methods", *names]


def compare(*names):
    methods = [find_method(f"{OURS}:{name}") for name in names]
    return Comparison(methods, find_suite(f"{OURS}:SUITE"), 5, 2).run(Path("results"), 2)


def saved_jobs():
    return {path: path.stat().st_mtime_ns for path in Path("results/jobs").glob("*.json")}


def test_curves_tables_and_failures():
    outcome = compare("descend", "early", "raises", "dies")
    curves = outcome.regrets.mean(axis=(1, 2))
    assert curves == pytest.approx(np.array([[100, 80, 60, 40, 20], [60] * 5, *[[100] * 5] * 2]))
    regret, duels, instances, failures = make_tables(outcome, {})
    assert [(row[0], row[-2]) for row in regret.rows] == [
        ("descend", "1.000"),
        ("early", "2.000"),
        ("raises (failed jobs)", "3.500"),
        ("dies (failed jobs)", "3.500"),
    ]
    assert duels.rows[0] == ["early", "3", "0", "0", "0.25", "0.75", "1.7x (at 3)"]
    assert make_tables(outcome, {2: 61.0, 4: 59.0})[1].rows[0][-1] == "1.2x (at 4)"
    assert instances.rows[0][1:] == ["20.0*", "60.0", "failed", "failed"]
    assert {row[-1] for row in failures.rows} == {
        "RuntimeError: <i>broken</i>",
        "The job's process died with exit code 3.",
    }


def test_the_report_keeps_names_as_text_and_needs_no_other_file(capsys):
    assert main(["evaluate", *arguments("descend", "random", "raises")]) == 1
    assert "[red]$x^{$" in capsys.readouterr().out
    page = Path("results/SUITE_1/report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert not any(text in page for text in ("<script", "<i>", "http:", "https:"))
    assert page.count('src="data:image/png') == 2
    table = pd.read_csv("results/SUITE_1/evaluations.csv")
    assert len(table) == 2 * 3 * 2 * 5
    assert "'=cmd()" in set(table["instance"])
    assert set(table["params_=name"]) == {"'=1+1", "<b>bold</b>"}
    jobs = pd.concat(pd.read_json(path, lines=True) for path in saved_jobs())
    assert set(jobs["version"]) == {3}
    assert "optuna" in jobs[jobs["method"] == "random"].iloc[0]["versions"]


def test_results_are_reused_only_while_nothing_has_changed():
    shutil.copy(OURS, "mine.py")
    command = [
        sys.executable,
        ROOT / "evaluate.py",
        "--resume",
        *arguments("early", source="mine.py"),
    ]
    subprocess.run(command, check=True, capture_output=True)
    first = saved_jobs()
    next(iter(first)).write_text('{"format": "cgrl-res')
    subprocess.run(command, check=True, capture_output=True)
    assert len(first.items() & saved_jobs().items()) == 5
    Path("mine.py").write_text(OURS.read_text().replace('"x": 0.3', '"x": 0.2'))
    subprocess.run(command, check=True, capture_output=True)
    assert set(pd.read_csv("results/SUITE_3/evaluations.csv")["loss"]) == {0.2}


def test_a_users_task_sees_its_edited_neighbour_unless_it_is_resumed():
    Path("own").mkdir()
    Path("own/task.py").write_text(
        OURS.read_text().replace('return config["x"]', "import level; return level.LOSS")
    )
    line = ["evaluate", "--env", "own/task.py:Line", "--methods", "grid", "--seeds", "1", "-j", "1"]
    steps = [(0.25, [], 0.25), (0.125, [], 0.125), (0.5, ["--resume"], 0.125)]
    for run, (written, flags, expected) in enumerate(steps, 1):
        Path("own/level.py").write_text(f"LOSS = {written}")
        assert main([*line, "--budget", "2", *flags]) == 0
        assert set(pd.read_csv(f"results/Line_{run}/evaluations.csv")["loss"]) == {expected}
    assert len(list(Path("results/jobs/earlier_1").iterdir())) == len(saved_jobs()) == 3


def test_built_in_jobs_are_reused_without_being_asked():
    comparison = Comparison([METHODS["grid"]], [Instance("synthetic", "76")], 2, 1)
    comparison.run(Path("results"), 1)
    first = saved_jobs()
    comparison.run(Path("results"), 1)
    assert saved_jobs() == first


def test_a_job_is_known_by_all_that_it_depends_on():
    job = Job(METHODS["cold"], find_suite(f"{OURS}:SUITE")[0], budget=5, seed=0)
    others = [
        replace(job, budget=6),
        replace(job, seed=1),
        replace(job, instance=replace(job.instance, name="=cmd()")),
        replace(job, method=replace(job.method, settings={"trees": 9})),
        replace(job, method=replace(job.method, packages=("scipy",))),
    ]
    assert len({other.path(Path()) for other in [job, *others]}) == 6


def test_killing_the_runner_loses_only_the_running_jobs():
    command = [
        sys.executable,
        ROOT / "evaluate.py",
        "--resume",
        "-j",
        "2",
        *arguments("slow", seeds=5),
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as runner:
        while len(saved_jobs()) < 4 and runner.poll() is None:
            time.sleep(0.02)
        workers = psutil.Process(runner.pid).children()
        runner.kill()
    kept = saved_jobs()
    assert 4 <= len(kept) < 15
    subprocess.run(command, check=True, capture_output=True)
    assert kept.items() <= saved_jobs().items()
    assert len(saved_jobs()) == 15
    assert len(Path("started.log").read_text().split()) <= 15 + 4
    assert not [w for w in workers if w.is_running() and w.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_busy_worker_outlives_the_runner(number):
    command = [sys.executable, ROOT / "evaluate.py", "-j", "2", *arguments("endless")]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as runner:
        while len(list(Path().glob("*.started"))) < 2 and runner.poll() is None:
            time.sleep(0.05)
        runner.send_signal(number)
        errors = runner.communicate(timeout=30)[1]  # the pipe is open while any worker lives
    assert runner.returncode == (130 if number == signal.SIGINT else -number)
    assert b"Traceback" not in errors
    assert not saved_jobs()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--suite locl20", "Did you mean 'local20'"),
        ("--env synthetic --methods random tep", "Did you mean 'tpe'"),
        ("--env synthetic --methods random hyperband", "needs a task with a fidelity"),
        ("--env synthetic --methods random random", "Two methods"),
        ("--env svm --policy yahpo-lcbench", "another space"),
        ("--env synthetic --front loss secnds", "Did you mean 'seconds'"),
        ("--env synthetic --front loss", "two or more objectives"),
        ("--env synthetic --limit loss", "limit another metric"),
        ("--env synthetic --limit seconds --methods sobol", "takes one objective"),
        ("--env synthetic --seconds 1 --methods pbt", "needs a budget in evaluations"),
        ("--env synthetic --seconds 0", "seconds must be"),
        ("--env synthetic --seconds 1 --also-budgets 5", "doesn't go with --seconds"),
        ("--env synthetic --policy absent.npz", "no policy file"),
        ("--env synthetic --seeds 0", "seeds must be"),
        ("--env yahpo-rbv2_svm", "Set YAHPO_DATA"),
        ("", "no training run"),
    ],
)
def test_bad_input_is_reported_before_any_job(line, message, capsys, monkeypatch):
    monkeypatch.setenv("YAHPO_DATA", "")
    monkeypatch.setenv("YAHPO_LOCAL_CONFIG", "absent")
    assert main(["evaluate", *line.split()]) == 2
    [error] = capsys.readouterr().err.splitlines()
    assert message in error
    assert not Path("results").exists()


def test_a_missing_extra_says_what_to_install():
    method = replace(METHODS["smac"], packages=("not-installed",))
    with pytest.raises(InputError, match=r'needs not-installed.*pip install "\.\[smac\]"'):
        Comparison([method], find_suite(f"{OURS}:SUITE"), 5, 1)


def test_the_test_loss_is_that_of_the_first_validation_winner():
    losses = np.array([np.nan, 3, 4, 3, -np.inf, 1])
    found = winners_test_losses(losses, np.arange(6.0))
    assert found == pytest.approx([np.nan, 1, 1, 1, 1, 5], nan_ok=True)


def test_each_form_of_a_function_keeps_the_order_of_its_true_loss():
    largest = 0
    for instance in load_object(f"{ROOT}/benchmarks/functions.py:SHAPES"):
        task = instance.task
        points = task.space.sample(500, np.random.default_rng(1))
        true, shown = task.test_losses(instance.name, points), task.losses(instance.name, points)
        assert np.median(true) == pytest.approx(1, abs=0.2)
        assert np.isfinite(shown).all()
        assert (np.diff(shown[true.argsort()]) >= 0).all()
        largest = max(largest, shown.max())
    assert largest == pytest.approx(1e300)


def test_the_published_tasks_are_numeric_and_random_search_scores_near_zero(yahpo):
    sizes, regrets = {}, []
    for instance in load_object(f"{ROOT}/benchmarks/published_table.py:SUITE"):
        yahpo(instance.options["scenario"])
        task = instance.task
        sizes[task.variant] = len(task.space)
        losses = task.losses(instance.name, task.space.sample(500, np.random.default_rng(0)))
        regrets.append(task.scale(instance.name).regret(losses.reshape(5, -1).min(axis=1).mean()))
    assert sizes == {"lcbench": 7, "rbv2_rpart": 4, "rbv2_xgboost": 10}
    assert np.mean(regrets) == pytest.approx(100, abs=50)


def test_the_medians_interval_ignores_an_outlier():
    scores = np.array([[*np.linspace(1, 2, 20), 1e9]] * 2)
    low, high = statistics.median_interval(scores)
    assert 1.2 < low < np.median(scores) < high < 1.8


def test_statistics_on_examples_with_known_answers():
    assert statistics.mean_ranks(np.array([[1, 2, 3], [5, 5, 4]])).tolist() == [1.75, 2.25, 2]
    assert statistics.holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx(
        [0.09, 0.04, 0.09, 0.6]
    )
    # Six wins of six: 2 of the 2**6 equally likely patterns of signs are as extreme.
    assert statistics.wilcoxon(np.zeros(6), np.arange(1.0, 7)) == 2 / 64
    assert statistics.wilcoxon(np.ones(6), np.ones(6)) == 1
    # With two methods, Nemenyi's test is a normal test on the mean rank.
    assert statistics.critical_difference(2, 25) == pytest.approx(1.96 / 5, abs=1e-4)


def test_the_interval_matches_scipys_bootstrap():
    regrets = np.random.default_rng(0).exponential(size=(4, 12, 1))
    theirs = stats.bootstrap(
        tuple(regrets[..., 0]),
        lambda *samples, axis: np.mean([sample.mean(axis=axis) for sample in samples], axis=0),
        method="percentile",
        rng=0,
    )
    interval = statistics.bootstrap_interval(regrets)[:, 0]
    assert interval == pytest.approx(theirs.confidence_interval, rel=0.04)
