"""`cgrl tune`, on real processes."""

import json
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import optuna
import psutil
import pytest

from cgrl.cli import main

BOWL = "print('warming up'); say(loss=(x - 0.3) ** 2)"
# Both children outlive any test. One leaves the process group, and one ignores a polite request.
FAMILY = """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN if sys.argv[2:] else signal.SIG_DFL)
children = [subprocess.Popen(["sleep", "300"], start_new_session=new) for new in (False, True)]
for pid in [child.pid for child in children] + [os.getpid()]:
    open(f"{pid}.pid", "w").close()
time.sleep(300)
"""


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("space.yaml").write_text("x: {low: 0.0, high: 1}")


def job(code, *arguments):
    Path("job.py").write_text(
        "import json, os, sys, time\nx = float(sys.argv[1])\n"
        f"def say(**metrics): print(json.dumps(metrics))\n{code}"
    )
    return ["--", sys.executable, "-S", "job.py", "{x}", *arguments]


def flags(text):
    common = "--space space.yaml --seed 0 --storage runs.db --study-name s"
    goal = "" if "imize" in text else "--minimize loss"
    return ["tune", *shlex.split(f"{common} {goal} {text}")]


def trials():
    return optuna.load_study(study_name="s", storage="sqlite:///runs.db").trials


def last_line(capsys):
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def survivors():
    pids = [int(path.stem) for path in Path().glob("*.pid")]
    assert pids
    running = psutil.process_iter(["status"])
    return [p for p in running if p.pid in pids and p.info["status"] != psutil.STATUS_ZOMBIE]


def test_it_finds_the_best_resumes_and_reports(capsys):
    Path("mine.yaml").write_text("[{x: 1e-1}]")
    assert main([*flags("--budget 6 --start '{x: 0.9}' mine.yaml"), *job(BOWL)]) == 0
    assert [trial.params["x"] for trial in trials()[:2]] == [0.9, 0.1]
    assert "warming up" in Path(trials()[0].user_attrs["log"]).read_text()
    assert main([*flags("--budget 16 -j 2 --policy none --report run.html"), *job(BOWL)]) == 0
    best = last_line(capsys)
    assert best == min(trials(), key=lambda trial: trial.value).params
    assert best["x"] == pytest.approx(0.3, abs=0.03)
    assert len(trials()) == 16
    assert "16 finished" in Path("run.html").read_text("utf-8")


def test_a_value_is_one_argument_and_meets_no_shell(capsys):
    texts = ["a b; touch made", "$(touch made) `touch made`", "", "'\"\n*", "{x}", "学习"]
    Path("space.yaml").write_text(f"x: 1\ntext: {json.dumps(texts)}")
    code = "open('seen', 'a').write(json.dumps(sys.argv[2:]) + '\\n'); say(loss=len(sys.argv[3]))"
    assert main([*flags(""), *job(code, "--", "{text}")]) == 0
    seen = sorted(map(json.loads, Path("seen").read_text().splitlines()))
    assert seen == sorted(["--", text] for text in texts)
    assert last_line(capsys) == {"x": 1, "text": ""}
    assert not Path("made").exists()


def test_each_kind_of_failure_fails_its_trial_alone_and_keeps_its_log(capsys):
    Path("space.yaml").write_text("x: {low: 0, high: 6}")
    code = """
print("started", file=sys.stderr)
if x == 0: sys.stdout.buffer.write(b'\\xff{1}\\n50%\\r{"loss": 3, "model": "big"}\\r\\n{"size": 2}')
if x == 1: say(loss=0); sys.exit("no table at postgresql://me:secret@host/db")
if x == 2: print({"loss": 0})
if x == 3: say(loss="0")
if x == 4: say(loss=None)
if x == 5: os.kill(os.getpid(), 9)
if x == 6: say(loss=0, step=-1)
"""
    assert main([*flags(""), *job(code, "--password=secret")]) == 0
    assert "secret" not in capsys.readouterr().err
    good, *failed = sorted(trials(), key=lambda trial: trial.params["x"])
    assert good.user_attrs["metrics"] == {"loss": 3, "size": 2}
    assert b"secret" not in Path(good.user_attrs["log"]).read_bytes()
    reasons = ["status 1.*no table", 'no line such as {"loss"', "no number", "", "signal 9", "step"]
    for trial, reason in zip(failed, reasons, strict=True):
        assert trial.state.name == "FAIL"
        assert re.search(reason, trial.user_attrs.get("error", ""))
        assert "started" in Path(trial.user_attrs["log"]).read_text()


def test_a_hang_fails_its_trial_and_all_its_processes_end():
    Path("space.yaml").write_text("x: [0, 1]")
    code = f"if x == 0: say(loss=1); sys.exit()\n{FAMILY}"
    assert main([*flags("--trial-timeout 2"), *job(code)]) == 0
    [hung] = [trial for trial in trials() if trial.state.name == "FAIL"]
    assert "stopped after 2 s" in hung.user_attrs["error"]
    assert survivors() == []


def test_a_process_that_a_trial_leaves_behind_holds_nothing_up():
    code = "import subprocess; open(f\"{subprocess.Popen(['sleep', '300']).pid}.pid\", 'w')\n"
    assert main([*flags("--budget 1"), *job(code + BOWL)]) == 0
    psutil.wait_procs(survivors(), timeout=1)
    assert survivors() == []


@pytest.mark.parametrize(
    ("number", "workers", "stubborn"), [(signal.SIGINT, 1, []), (signal.SIGTERM, 2, ["yes"])]
)
def test_an_interrupt_leaves_no_process_and_uses_no_budget(number, workers, stubborn):
    line = [sys.executable, "-m", "cgrl", *flags(f"-j {workers}"), *job(FAMILY, *stubborn)]

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(line, stderr=subprocess.PIPE, preexec_fn=as_in_a_terminal) as tuning:
        while len(list(Path().glob("*.pid"))) < 3 * workers:
            assert tuning.poll() is None
            time.sleep(0.02)
        tuning.send_signal(number)
        assert b"Traceback" not in tuning.communicate()[1]
    assert tuning.returncode == 130
    assert survivors() == []
    assert main([*flags("--budget 2"), *job(BOWL)]) == 0
    assert [trial.state.name for trial in trials()[workers:]] == ["COMPLETE"] * 2


def test_steps_feed_the_pruner_which_ends_the_process():
    code = """
open(f"{os.getpid()}.pid", "w").close()
for step in range(1, 6):
    say(step=step, loss=x + 1 / step)
    say(step=step, speed=1)
time.sleep(300 * (x > 0.9))
"""
    starts = [{"x": x / 10} for x in (1, 2, 3, 4, 5, 10)]
    line = flags(f"--budget 6 --pruner median --start '{json.dumps(starts)}'")
    assert main([*line, *job(code)]) == 0
    first, *_, last = trials()
    assert first.intermediate_values == {step: 0.1 + 1 / step for step in range(1, 6)}
    assert first.value == 0.1 + 1 / 5
    assert (last.state.name, last.last_step) == ("PRUNED", 1)
    assert survivors() == []


def test_several_objectives_give_the_front_within_the_limits(capsys):
    line = flags("--minimize cost --maximize recall --limit 'size <= 7' --budget 10")
    assert main([*line, *job("say(cost=x, recall=x**0.5); say(size=10 * x)")]) == 0
    front = last_line(capsys)
    within = sorted(trial.params["x"] for trial in trials() if trial.params["x"] <= 0.7)
    assert [item["config"]["x"] for item in front] == within
    assert [item["metrics"]["recall"] for item in front] == [x**0.5 for x in within]


@pytest.mark.parametrize(
    ("options", "command", "message"),
    [
        ("", ["--", "echo", "{y}"], "Unknown placeholder '{y}'"),
        ("", ["--", "echo {x}"], "word by word"),
        ("", ["--", "./nowhere", "{x}"], "no program './nowhere'"),
        ("--budget 1", [], "Give the command after --"),
        ("--minimize a --maximize a", ["--", "echo", "{x}"], "once"),
        ("--limit 'a < 1'", ["--", "echo", "{x}"], "A limit reads as"),
        ("--trial-timeout 5m", ["--", "echo", "{x}"], "number of seconds"),
        ("--start '{x: 2}'", ["--", "echo", "{x}"], "outside"),
        ("--search seed=1", ["--", "echo", "{x}"], "Unknown setting"),
        ("--bugdet=1", ["--", "echo", "{x}"], "Did you mean '--budget'"),
    ],
)
def test_bad_input_is_one_line_before_any_trial(options, command, message, capsys):
    assert main([*flags(options), *command]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().glob("logs/*"))


@pytest.mark.parametrize(
    ("code", "message"), [("1 / 0", "ZeroDivisionError"), ("say(loss=None)", "finite value")]
)
def test_a_script_that_always_fails_ends_the_run_with_its_reason(code, message, capsys):
    assert main([*flags("--budget 3"), *job(code)]) == 2
    assert re.search(f"error: .*{message}.*logs/tune_1", capsys.readouterr().err)
