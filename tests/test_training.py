import itertools
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO, SAC
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from cgrl import Policy
from cgrl.cli import main
from cgrl.training.algorithms import ALGORITHMS, find_algorithm
from cgrl.training.run_folder import RunFolder
from cgrl_env.reward import TERMS
from cgrl_env.search.models.network import forward
from cgrl_env.search.steering import INPUTS
from support import ROOT, python

SHORT = ["--env", "synthetic", "--budget", "8", "--experience", "none"]
TINY = ["--env", "synthetic", "--budget", "3", "--experience", "none", "-n", "64"]
PIT = ["--env", f"{ROOT / 'tests/scripts/pits.py'}:Pit", "--budget", "2"]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(*arguments):
    assert main(["train", *map(str, arguments)]) == 0
    return max(map(RunFolder, ROOT.cwd().glob("logs/*/*")), key=lambda r: r.path.stat().st_mtime)


@pytest.mark.parametrize("algo", [*ALGORITHMS, "sb3_contrib:TRPO", "sb3_contrib:TQC"])
def test_each_algorithm_learns_and_exports_its_deterministic_action(algo):
    run = train(*PIT, "--algo", algo, "-n", 3200)
    regrets = list(run.read_validations().values())
    assert regrets[-1] < 0.7 * regrets[0]

    model, policy = find_algorithm(algo).load(run.model), Policy.load(run.policy)
    inputs = np.random.default_rng(0).uniform(-1, 1, (200, INPUTS)).astype("f4")
    expected = model.predict(inputs, deterministic=True)[0]
    assert forward(policy.layers, inputs).clip(-1, 1) == pytest.approx(expected, abs=1e-5)


def test_ppo_learns_centers_on_the_old_observation():
    run = train(*SHORT, "--env-version", 0, "--portfolio", 0, "-n", 32_000)
    regrets = list(run.read_validations().values())
    assert regrets[-1] < 0.7 * regrets[0]
    model, policy = PPO.load(run.model), Policy.load(run.policy)
    observations = np.random.default_rng(0).uniform(-1, 1, (200, *model.observation_space.shape))
    expected = model.predict(observations.astype("f4"), deterministic=True)[0]
    assert policy(observations.astype("f4")) == pytest.approx((expected + 1) / 2, abs=1e-5)


def test_a_recurrent_agent_learns_and_is_scored_from_its_model(capsys):
    network = "policy_kwargs=dict(lstm_hidden_size=8)"
    run = train(
        *PIT, "--algo", "sb3_contrib:RecurrentPPO", "-n", 3200, "--hyperparameters", network
    )
    regrets = list(run.read_validations().values())
    assert regrets[-1] < 0.7 * regrets[0]
    assert not Policy.load(run.policy).horizon
    named = capsys.readouterr().out.split()[-1]
    options = ["--methods", "cgrl", "--budget", "1", "--seeds", "1", "-j", "1"]
    assert main(["evaluate", *PIT[:2], "--policy", named, *options]) == 0
    assert pd.read_csv("results/Pit_1/evaluations.csv")["regret"].item() < 0.7 * regrets[0]


def test_a_run_has_its_settings_and_curves_and_is_what_evaluate_scores(capsys):
    run = train(
        *("--env", "synthetic", "--budget", 10, "-n", 1600, "--seed", 3),
        *("--hyperparameters", "learning_rate=1e-4", "policy_kwargs={'net_arch': [40]}"),
        *("--search", "trees=5", "--reward", "near_best=0.2"),
    )
    assert run.path.relative_to(ROOT.cwd()).as_posix() == "logs/ppo/synthetic_1"
    settings, model = run.read_settings(), PPO.load(run.last_model)
    assert (settings.seed, settings.search["trees"], settings.reward["near_best"]) == (3, 5, 0.2)
    assert (model.learning_rate, model.policy.net_arch) == (1e-4, [40])
    curves = EventAccumulator(str(run.path)).Reload().Tags()["scalars"]
    kinds = ("center", "local", "elite", "random", "mutation")
    expected = [*(f"reward/{term}" for term in TERMS), *(f"picked/{kind}" for kind in kinds)]
    assert {"rollout/ep_rew_mean", "validation/regret", "offer/winner", *expected} <= set(curves)
    beside = EventAccumulator(str(run.path / "without-centers")).Reload()
    control = beside.Scalars("validation/regret")
    assert [point.step for point in control] == list(run.read_validations())
    assert f"Without centers: {control[0].value:.2f}" in capsys.readouterr().out

    assert main(["evaluate", "--budget", "10", "--seeds", "1", "-j", "1"]) == 0
    assert str(run.policy.relative_to(ROOT.cwd())) in capsys.readouterr().out
    table = pd.read_csv("results/synthetic_1/evaluations.csv")
    assert len(table) == 3 * 20 * 10
    assert set(table["instance"]) == set(range(76, 96))
    final = table[table["evaluation"] == 10].groupby("method")["regret"].mean()
    assert final["cgrl"] < 0.5 * min(final["cold"], final["random"])


def test_evaluate_compares_several_runs():
    raw = ["--env-version", 0, "--portfolio", 0]  # on -v1, untrained networks all act alike
    runs = [train(*SHORT, *raw, "--algo", algo, "-n", 200).path for algo in ("ppo", "a2c")]
    options = ["--methods", "cgrl", "--budget", "2", "--seeds", "1", "-j", "1"]
    assert main(["evaluate", "--policy", *map(str, runs), *options]) == 0
    losses = pd.read_csv("results/synthetic_1/evaluations.csv").groupby("method")["loss"].sum()
    assert list(losses.index) == ["a2c/synthetic_1", "ppo/synthetic_1"]
    assert losses.is_unique


@pytest.mark.parametrize("algo", ["ppo", "td3"])
def test_ctrl_c_saves_and_the_run_resumes(algo):
    command = [sys.executable, ROOT / "train.py", *SHORT, "--algo", algo, "-n", "10000000"]
    command += ["--hyperparameters", "learning_starts=16"] if algo == "td3" else []
    run = RunFolder(f"logs/{algo}/synthetic_1")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while not run.read_validations() and process.poll() is None:
            time.sleep(0.1)
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert b"--resume" in process.communicate(timeout=120)[0]
    assert process.returncode == 130
    stopped = ALGORITHMS[algo].load(run.last_model).num_timesteps
    assert 0 < stopped == max(run.read_validations())
    train("--resume", run.path, "-n", stopped + 100)
    assert stopped + 100 <= ALGORITHMS[algo].load(run.last_model).num_timesteps <= stopped + 3200
    assert list(run.read_validations())[:2] == [0, stopped]


def test_the_best_checkpoint_is_kept_and_no_run_takes_anothers_folder():
    wild = ["--hyperparameters", "learning_rate=3.0", "n_steps=25"]
    run = train(*SHORT, "--env-version", 0, "-n", 800, *wild)
    regrets = run.read_validations()
    assert regrets[0] < regrets[800]
    assert PPO.load(run.model).num_timesteps == 0
    before = run.policy.read_bytes()
    assert train(*SHORT, "-n", 1).path.name == "synthetic_2"
    assert run.policy.read_bytes() == before


def test_training_can_start_from_the_portfolio():
    starts = [train(*PIT, "-n", 1, "--portfolio", size).read_validations()[0] for size in (0, 2)]
    assert starts[1] < 0.7 * starts[0]


def test_the_online_mode_learns_within_one_episode():
    run = train("--env", "synthetic", "--online", "--instance", 80, "--budget", 50)
    assert len(pd.read_csv(run.path / "evaluations.csv")) == 50
    model = PPO.load(run.model)
    assert (model.num_timesteps, model._n_updates) == (50, 3 * model.n_epochs)
    assert RunFolder.latest(run.path.parent.parent, "synthetic") is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--env yahpo-lcbnch", "'yahpo-lcbnch'. Did you mean 'yahpo-lcbench'"),
        ("--algo pp0", "'pp0'. Did you mean 'ppo'"),
        ("--algo SAC", "'SAC'. Did you mean 'sac'"),
        ("--online --instance 955", "instance '955'. Did you mean"),
        ("--hyperparameters learnig_rate=1", "Did you mean 'learning_rate'"),
        ("--hyperparameters batch_size=1", "batch_size"),
        ("--search tres=3", "Did you mean 'trees'"),
        ("--reward progress", "NAME=VALUE"),
        ("--sede 1", "'--sede'. Did you mean '--seed'"),
        ("--env nowhere.py:Family", "nowhere.py"),
        ("--hyperparameters policy_kwargs=dict(activation_fn=nn.ReLU)", "like dict(net_arch"),
        ("--hyperparameters gamma=high", "gamma must be of type float, not 'high'"),
        ("--hyperparameters n_epochs=2.5", "n_epochs must be of type int"),
        ("--algo td3 --hyperparameters gradient_steps=0", "gradient_steps must be"),
        ("--algo sac -n 900 --hyperparameters learning_starts=900", "-n must be above"),
        ("--algo dqn", "'dqn'. Choose from: ppo, a2c"),
        ("--algo json:JSONDecoder", "isn't a subclass"),
        ("--algo sb3_contrib:RecurrentPPO --portfolio 2", "use --portfolio 0"),
        ("--experience priors", "Did you mean 'prior'"),
        ("--env-version 2", "env_version can be at most 1"),
        ("-n many", "many"),
        ("--resume nowhere", "nowhere isn't a whole run folder"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_folder(arguments, message, capsys, tmp_path):
    assert main(["train", *arguments.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", ["--env yahpo-foo", "--lr 1", "--search flavour=red"])
def test_a_name_that_is_not_close_is_not_offered(arguments, capsys):
    assert main(["train", *arguments.split()]) == 2
    assert "Did you mean" not in capsys.readouterr().err


def test_a_short_off_policy_run_learns_with_a_network_written_as_in_sb3s_docs():
    network = "policy_kwargs=dict(net_arch=dict(pi=[8], qf=[8]))"
    model = SAC.load(train(*TINY, "--algo", "sac", "--hyperparameters", network).last_model)
    assert model._n_updates > 0
    assert model.policy.net_arch == {"pi": [8], "qf": [8]}


def test_a_damaged_file_is_named_or_rebuilt_on_resuming(capsys):
    run = train(*TINY, "--algo", "td3")
    files = [run.last_model, run.model, run.replay_buffer, *run.path.glob("*.json")]
    for path, share in itertools.product(files, (0, 0.5)):
        whole = path.read_bytes()
        path.write_bytes(whole[: int(share * len(whole))])
        assert main(["train", "--resume", str(run.path)]) == 2
        [line] = capsys.readouterr().err.splitlines()
        assert path.name in line
        path.write_bytes(whole)
    weights = Policy.load(run.policy).layers[0].weight
    run.policy.write_bytes(run.policy.read_bytes()[:500])
    train("--resume", run.path)
    assert np.array_equal(Policy.load(run.policy).layers[0].weight, weights)


@pytest.mark.parametrize(("limit", "options"), [(20_000, ""), (1_000, "--online --budget 100")])
def test_a_full_disk_gets_one_line(limit, options):
    resource = pytest.importorskip("resource")
    arguments = options.split() or TINY
    assert main(["train", *arguments, "-f", "warm"]) == 0  # so that Numba has nothing to write
    done = python(
        *(ROOT / "train.py", *arguments),
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert not list(ROOT.cwd().rglob("*.partial"))


def test_a_run_from_a_later_release_is_refused(capsys, tmp_path):
    (tmp_path / "settings.json").write_text(json.dumps({"format": "cgrl-run", "version": 99}))
    assert main(["train", "--resume", "."]) == 2
    assert "Upgrade CGRL" in capsys.readouterr().err
