"""On a real local Ray with two nodes."""

import time

import pandas as pd
import pytest

from cgrl import Choice, Float, InputError, Int
from support import ROOT, code_of, distinct, python

ray = pytest.importorskip("ray")
tune = pytest.importorskip("ray.tune")

from ray.cluster_utils import Cluster  # noqa: E402

from cgrl.integrations.ray import CGRLSearcher  # noqa: E402

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Without this file Ray asks the cloud providers' metadata services where it is running.
        home = tmp_path_factory.mktemp("home")
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        patch.setenv("HOME", str(home))
        node = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        cluster.add_node(**node, num_gpus=1)  # Ray only counts them, so it needs no real one
        cluster.wait_for_nodes()
        yield cluster
        cluster.shutdown()


@pytest.fixture
def connected(cluster):
    ray.init(cluster.address)
    yield
    ray.shutdown()


def test_asha_on_two_nodes_and_restoring_after_an_error(connected, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNE_GLOBAL_CHECKPOINT_S", "0")

    def train(config):
        node = ray.get_runtime_context().get_node_id()
        (tmp_path / f"node-{node}").touch()
        deadline = time.monotonic() + 120
        while len(list(tmp_path.glob("node-*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.1)  # or one quick worker would run every trial
        score = -((config["model"]["x"] - 0.3) ** 2) - 0.01 * config["n"] * config["fixed"]
        for epoch in range(1, 5):
            tune.report({"score": score - 1 / epoch, "node": node})

    class Crash(tune.Callback):
        def on_step_end(self, trials, **_):
            if len(trials) >= 9 and not (tmp_path / "crashed").exists():
                (tmp_path / "crashed").write_text(trials[0].trial_id)
                raise KeyError("the driver broke")

    space = {"model": {"x": tune.uniform(0, 1)}, "n": tune.randint(0, 3), "fixed": 1}
    tuner = tune.Tuner(
        train,
        param_space=space,
        tune_config=tune.TuneConfig(
            search_alg=CGRLSearcher(seed=0),
            scheduler=tune.schedulers.ASHAScheduler(max_t=4, reduction_factor=2),
            metric="score",
            mode="max",
            num_samples=24,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig("run", str(tmp_path), callbacks=[Crash()], verbose=0),
    )
    with pytest.raises(Exception, match="the driver broke"):
        tuner.fit()
    results = tune.Tuner.restore(str(tmp_path / "run"), train, param_space=space).fit()
    table = results.get_dataframe()
    assert distinct(result.config for result in results) == len(results) == 24
    assert (tmp_path / "crashed").read_text() in set(table["trial_id"])
    assert table["node"].nunique() == 2
    assert table["training_iteration"].min() < 4
    assert results.get_best_result().metrics["score"] > -0.25 - 0.015


def test_no_param_space_and_trials_that_end_by_themselves(connected, tmp_path):
    def train(config):
        for epoch in range(1, config["epochs"] + 1):
            tune.report({"score": -config["epochs"], "done": epoch == config["epochs"]})

    searcher = CGRLSearcher({"epochs": Int(1, 3)}, seed=0)
    config = tune.TuneConfig("max", "score", searcher, num_samples=3, reuse_actors=True)
    run = tune.RunConfig("run", str(tmp_path), verbose=0)
    tune.Tuner(train, tune_config=config, run_config=run).fit()
    assert sorted(loss for _, loss in searcher._optimizer.history) == [1, 2, 3]


def test_a_paused_trial_has_not_failed_and_a_leader_was_not_pruned():
    searcher = configured({"x": tune.uniform(0, 1)})
    for name, curve in {"long": [6, 5, 4], "paused": [9], "quick": [3]}.items():
        searcher.suggest(name)
        for step, loss in enumerate(curve, 1):
            searcher.on_trial_result(name, {"loss": loss, "training_iteration": step})
    searcher.on_trial_complete("long", {"loss": 4, "training_iteration": 3, "done": True})
    searcher.on_trial_complete("paused")
    searcher.on_trial_complete("quick", {"loss": 1, "training_iteration": 2, "done": True})
    assert [loss for _, loss in searcher._optimizer.history] == [4, 9, 1]


def test_the_benchmark_spreads_over_the_cluster(cluster, tmp_path):
    command = ["--env", "synthetic", "--methods", "cold", "--budget", "8", "--seeds", "1"]
    script = ROOT / "evaluate.py"
    python(script, *command, "--ray", cluster.address, "-o", tmp_path / "ray")
    python(script, *command, "-o", tmp_path / "local")
    there, here = (
        pd.read_csv(tmp_path / place / "synthetic_1/evaluations.csv").drop(columns="cpu_seconds")
        for place in ("ray", "local")
    )
    pd.testing.assert_frame_equal(there, here)


GPU_TASK = """
import ray
from cgrl import Float, Space
from cgrl_env.tasks import Scale, Task

class Counting(Task):
    space, splits = Space({"x": Float(0, 1)}), {"test": ["a", "b"]}

    def loss(self, instance, config):
        return len(ray.get_gpu_ids())

    def scale(self, instance):
        return Scale(0, 1)

class Training(Counting):
    can_use_gpu = True
"""


@pytest.mark.parametrize(("name", "gpus"), [("Counting", 0), ("Training", 1)])
def test_a_job_gets_a_gpu_if_it_can_use_one(name, gpus, cluster, tmp_path):
    (tmp_path / "mine.py").write_text(GPU_TASK)
    command = ["--env", f"{tmp_path}/mine.py:{name}", "--methods", "random", "--budget=2"]
    python(ROOT / "evaluate.py", *command, "--seeds=1", "--ray", cluster.address, "-o", tmp_path)
    assert set(pd.read_csv(next(tmp_path.glob("*/evaluations.csv"))).loss) == {gpus}


def configured(space, **options):
    searcher = CGRLSearcher(seed=0, **options)
    searcher.set_search_properties("loss", "min", space, num_samples=30)
    return searcher


def test_tunes_domains_keep_their_meaning():
    space = {
        "a": tune.randint(1, 5),
        "b": tune.qrandint(1, 10, 5),
        "c": tune.quniform(0.1, 0.7, 0.1),
        "d": [tune.loguniform(1e-3, 1), "kept"],
        "e": tune.choice([(1,), None]),
        "f": tune.qlograndint(2, 8, 2),
    }
    searcher = configured(space)
    assert searcher._optimizer.space.parameters == {
        "a": Int(1, 4),
        "b": Int(5, 10, step=5),
        "c": Float(0.1, 0.7, step=0.1),
        "d/0": Float(1e-3, 1, log=True),
        "e": Choice([(1,), None]),
        "f": Choice([2, 4, 6, 8], ordered=True),
    }
    assert searcher.suggest("0")["d"] == [pytest.approx(1e-3**0.5), "kept"]


@pytest.mark.parametrize("domain", [tune.randn(), tune.grid_search([1]), tune.sample_from(len)])
def test_a_domain_that_cannot_be_searched_is_named(domain):
    with pytest.raises(InputError, match="'bad'"):
        configured({"bad": domain})


def test_results_that_are_missing_or_early_are_not_final_values(tmp_path):
    searcher = configured({"x": tune.uniform(0, 1)})
    for name in "abcde":
        searcher.suggest(name)
    for step in (1, 2):
        searcher.on_trial_result("e", {"loss": 7 - step, "training_iteration": step})
    searcher.on_trial_complete("e", {"loss": 5, "training_iteration": 2})
    searcher.save(tmp_path / "state")
    searcher = CGRLSearcher()
    searcher.restore(tmp_path / "state")
    assert b"cgrl_env.search" not in (tmp_path / "state").read_bytes()
    searcher.on_trial_complete("d", {"loss": -100, "training_iteration": 1})
    searcher.on_trial_complete("c", None)
    searcher.on_trial_complete("b", {"loss": None, "training_iteration": 2})
    searcher.on_trial_complete("a", {"loss": 0, "training_iteration": 2}, error=True)
    assert [loss for _, loss in searcher._optimizer.history] == [5, 5, *[float("inf")] * 3]


def report(searcher, name, curve, ends=True):
    """As Tune does: a trial that ends by itself has its last result given twice."""
    results = [result | {"training_iteration": step} for step, result in enumerate(curve, 1)]
    for result in results if ends else results[:-1]:
        searcher.on_trial_result(name, result)
    searcher.on_trial_complete(name, results[-1] | {"done": True})


def ended(searcher):
    return [(t.state.name, t.reading, t.doubt) for t in searcher._optimizer.search.trials.ended]


def restored(searcher, path, **options):
    searcher.save(path)
    (searcher := CGRLSearcher(**options)).restore(path)
    return searcher


def test_a_stopped_trial_never_counts_as_finished_and_keeps_its_doubt(tmp_path):
    searcher = configured({"x": tune.uniform(0, 1)})
    for name in ("leader", "laggard", "paused", "cut"):
        searcher.suggest(name)
    for name in ("leader", "paused"):
        searcher.on_trial_result(name, {"loss": 3, "training_iteration": 1})
    report(searcher, "laggard", [{"loss": 9}], ends=False)  # nobody has got further yet
    searcher.on_trial_complete("paused")
    report(searcher, "leader", [{"loss": 3}, {"loss": 2}, {"loss": 1}], ends=False)  # at max_t
    report(searcher, "cut", [{"loss": 2}, {"loss": 1.5}], ends=False)
    states, readings, doubts = zip(*ended(searcher), strict=True)
    assert states == ("STOPPED", "STOPPED", "FINISHED", "STOPPED")
    assert [reading.values for reading in readings] == [(9,), (3,), (1,), (1.5,)]
    assert [doubt > 0 for doubt in doubts] == [True, True, False, True]
    assert ended(restored(searcher, tmp_path / "state")) == ended(searcher)


def test_lists_of_metrics_and_limits_are_searched_across_a_checkpoint(tmp_path):
    goal = {"metric": ["size", "score", "note"], "mode": ["min", "max", "obs"]}
    searcher = CGRLSearcher(seed=0, limits=["size >= 0.2"], **goal)
    space = {"x": tune.uniform(0, 1), "waste": tune.uniform(0, 1)}
    searcher.set_search_properties("score", "max", space, num_samples=40)
    configs = []
    for name in map(str, range(40)):
        configs.append(config := searcher.suggest(name))
        curve = [{"size": config["x"], "score": config["x"] - config["waste"]}] * 2
        if name == "15":
            before = ended(searcher)
            searcher = restored(searcher, tmp_path / "state", **goal)
            assert ended(searcher) == before
        is_cut = name in ("0", "7")
        if name == "0":
            searcher.on_trial_result(name, curve[0] | {"training_iteration": 1})
            searcher.on_trial_complete(name)
        else:
            report(searcher, name, curve[: 2 - is_cut], ends=not is_cut)
    assert [i for i, (state, *_) in enumerate(ended(searcher)) if state == "STOPPED"] == [0, 7]
    late = pd.DataFrame(configs[20:])
    assert late.waste.median() < 0.05
    assert late.x.quantile(0.2) > 0.2
    assert late.x.std() > 0.15
    with pytest.raises(InputError, match=r"checkpoint has .*'max', 'obs'"):
        restored(searcher, tmp_path / "state", **goal | {"mode": "min"})
    for name in ("nan", "missing"):
        searcher.suggest(name)
    report(searcher, "nan", [{"size": 1, "score": float("nan")}])
    assert ended(searcher)[-1][0] == "FAILED"
    with pytest.raises(InputError, match="'score' is missing"):
        report(searcher, "missing", [{"size": 1}])


@pytest.mark.parametrize(("mode", "message"), [(["min"], "a mode for each"), ("low", "'low'")])
def test_modes_that_do_not_fit_the_metrics_are_refused(mode, message):
    with pytest.raises(InputError, match=message):
        CGRLSearcher(metric=["a", "b"], mode=mode)


def test_a_checkpoint_of_version_2_restores():
    searcher = CGRLSearcher()
    searcher.restore(ROOT / "tests/data/version-2/searcher.pkl")
    searcher.on_trial_complete("c", {"loss": 1, "score": 2, "training_iteration": 2})
    assert [(state, reading) for state, reading, _ in ended(searcher)] == [
        ("FINISHED", ((2, -5), {"loss <= 4": -2})),
        ("STOPPED", ((9, -1), {})),
        ("FINISHED", ((1, -2), {"loss <= 4": -3})),
    ]


def test_the_code_in_the_manual_runs(connected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_of("docs/ray.md"), names)
    assert not names["results"].errors
    assert [state for state, *_ in ended(names["searcher"])] == ["FINISHED"] * 8
