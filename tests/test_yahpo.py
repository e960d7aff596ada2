import http.server
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cgrl import InputError
from cgrl.benchmark.suites import SUITES
from cgrl_env.tasks import YAHPO_SCENARIOS, make_task
from cgrl_env.tasks.yahpo.data import FILES, catalog, scenario_folder
from support import SCENARIOS, serving

HERE = Path(__file__).parent
GOLDEN = [json.loads(line) for line in (HERE / "data/yahpo-golden.jsonl").read_text().splitlines()]


def outputs(model, config):
    predicted = model.predict(model.space.config_numbers(config))[0]
    return dict(zip(model.outputs, predicted, strict=True))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_outputs_match_those_recorded_from_yahpo_gym(scenario, yahpo):
    yahpo(scenario)
    task = make_task(f"yahpo-{scenario}")
    if task.model.hash not in catalog()[scenario]["scales"]:
        pytest.skip(f"the recorded outputs of {scenario} are from another model")
    rows = [row for row in GOLDEN if row["scenario"] == scenario]
    assert len(rows) == (6 if scenario == "nb301" else 24)
    for row in rows:
        assert outputs(task.model, row["config"]) == pytest.approx(row["outputs"], rel=1e-5, abs=0)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_losses_match_yahpo_gym_live(scenario, yahpo, tmp_path):
    root = yahpo(scenario).parent
    if "YAHPO_GYM_PYTHON" not in os.environ:
        pytest.skip("YAHPO_GYM_PYTHON names no Python that has yahpo-gym")
    task, facts = make_task(f"yahpo-{scenario}"), catalog()[scenario]
    instance = task.instances("test")[-1]
    points = task.space.sample(20, np.random.default_rng(0))
    fixed = {name: task.model.space.parameters[name].high for name in facts["fidelities"]}
    fixed |= {facts["instance_column"]: instance} if facts["instance_column"] else {}
    (tmp_path / "settings.yaml").write_text(f"data_path: {root}")
    answer = subprocess.run(
        [os.environ["YAHPO_GYM_PYTHON"], HERE / "scripts/ask_yahpo_gym.py", scenario],
        input=json.dumps([task.space.decode(point) | fixed for point in points]),
        env=os.environ | {"YAHPO_LOCAL_CONFIG": str(tmp_path / "settings.yaml")},
        capture_output=True,
        text=True,
    )
    assert answer.returncode == 0, answer.stderr
    expected = [
        row["mmce"] if "mmce" in row else 1 - row.get("acc", row.get("val_accuracy", 0) / 100)
        for row in json.loads(answer.stdout.splitlines()[-1])
    ]
    assert task.losses(instance, points) == pytest.approx(expected, abs=1e-5)


def test_no_instance_is_in_two_splits_and_every_single_objective_suite_is_all_test():
    assert set(catalog()) == set(YAHPO_SCENARIOS)
    for facts in catalog().values():
        names = [name for split in facts["splits"].values() for name in split]
        assert len(names) == len(set(names))
    for instance in (instance for suite in SUITES.values() for instance in suite):
        if instance.env != "real" and not (instance.objectives or instance.limited):
            splits = catalog()[instance.env.removeprefix("yahpo-")]["splits"]
            assert instance.name in splits["test"]


def test_the_suite_of_fronts_is_yahpos_own(yahpo):
    listed = json.loads((yahpo("lcbench").parent / "benchmark_suites/v1.0/multi.json").read_bytes())
    ours = [(i.env.removeprefix("yahpo-"), i.name, i.objectives) for i in SUITES["yahpo-fronts"]]
    theirs = [(entry["scenario"], entry["instance"], tuple(entry["target"])) for entry in listed]
    assert ours == [entry for entry in theirs if entry[0] in SCENARIOS]


def test_the_metrics_are_the_loss_and_each_output(yahpo):
    yahpo("lcbench")
    task = make_task("yahpo-lcbench")
    point = task.space.sample(1, np.random.default_rng(0))
    config = task.space.decode(point[0])
    found = outputs(task.model, config | {"OpenML_task_id": "3945", "epoch": 52})
    measured = {name: value for name, [value] in task.measure("3945", point).items()}
    assert measured == pytest.approx(found | {"loss": 1 - found["val_accuracy"] / 100})
    assert [task.metrics[n] for n in ("val_accuracy", task.time_metric)] == ["maximize", "minimize"]
    assert task.curve_steps == 52


def test_a_composite_objective_subtracts_what_should_be_high(yahpo):
    yahpo("lcbench")
    task = make_task("yahpo-lcbench", objective={"val_accuracy": 0.01, "time": 1e-3})
    config = task.space.decode(np.full(7, 0.4))
    found = outputs(task.model, config | {"OpenML_task_id": "3945", "epoch": 52})
    expected = 1e-3 * found["time"] - 0.01 * found["val_accuracy"]
    assert task.loss("3945", config) == pytest.approx(expected)
    assert task.scale("3945").best < 0 < make_task("yahpo-lcbench").scale("3945").best
    with pytest.raises(InputError, match="Did you mean 'val_accuracy'"):
        make_task("yahpo-lcbench", objective={"val_acuracy": 1})


def test_an_estimated_scale_is_near_the_known_one(yahpo):
    yahpo("lcbench")
    task = make_task("yahpo-lcbench")
    found, known = task.survey("167168"), task.scale("167168")
    assert known.regret(found.median) == pytest.approx(100, abs=3)
    assert known.regret(found.best) == pytest.approx(0, abs=3)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def copyfile(self, source, target):
        self.server.requests += 1
        cut = self.server.cut and self.path.endswith(".onnx")
        target.write(source.read(1000 if cut else -1))


@pytest.fixture
def mirror(yahpo, tmp_path, monkeypatch):
    """A local server with iaml_glmnet, on a machine that has no other copy."""
    served = tmp_path / "served"
    shutil.copytree(yahpo("iaml_glmnet"), served / "iaml_glmnet", copy_function=shutil.copyfile)
    (served / "iaml_glmnet").chmod(0o755)
    monkeypatch.setenv("YAHPO_DATA", str(tmp_path / "empty"))
    monkeypatch.setenv("YAHPO_LOCAL_CONFIG", str(tmp_path / "yahpo_gym"))
    with serving(served, Quiet) as server:
        server.requests, server.cut, server.folder = 0, False, served / "iaml_glmnet"
        monkeypatch.setenv("YAHPO_URL", f"http://127.0.0.1:{server.server_port}")
        yield server


def test_data_is_downloaded_once_with_a_bar(mirror, capsys):
    first = scenario_folder("iaml_glmnet")
    assert "100%" in capsys.readouterr().err
    assert scenario_folder("iaml_glmnet") == first
    assert mirror.requests == len(FILES)
    (first / "model.onnx").write_bytes(b"damaged since")
    assert make_task("yahpo-iaml_glmnet").loss("1067", {"alpha": 0.5, "s": 0.1}) > 0


@pytest.mark.parametrize("fault", ["cut", "altered", "absent"])
def test_a_failed_download_says_how_to_supply_the_file_and_leaves_none(mirror, tmp_path, fault):
    mirror.cut = fault == "cut"
    if fault == "altered":
        (mirror.folder / "model.onnx").write_bytes(b"something else")
    if fault == "absent":
        (mirror.folder / "model.onnx").unlink()
    with pytest.raises(
        InputError, match=r"iaml_glmnet/model.onnx isn't in .*empty.*Set YAHPO_DATA"
    ):
        scenario_folder("iaml_glmnet")
    left = {path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()}
    assert left == {"config_space.json", "encoding.json"}


def test_an_existing_yahpo_gym_setup_is_used(mirror, tmp_path):
    (tmp_path / "yahpo_gym").write_text(f"data_path: {mirror.folder.parent}\n")
    assert scenario_folder("iaml_glmnet") == mirror.folder
    assert mirror.requests == 0


@pytest.mark.parametrize("name", FILES)
def test_a_corrupt_file_is_named(mirror, monkeypatch, name):
    monkeypatch.setenv("YAHPO_DATA", str(mirror.folder.parent))
    (mirror.folder / name).write_bytes((mirror.folder / name).read_bytes()[:40])
    with pytest.raises(InputError, match=f"{name} is missing or corrupt.*Set YAHPO_DATA"):
        make_task("yahpo-iaml_glmnet")
