"""Training real adapters: on a downloaded encoder, a causal model in 4 bits, and tiny new ones."""

import json
import math
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import gymnasium as gym
import numpy as np
import optuna
import pandas as pd
import psutil
import pytest
import torch

import cgrl
from cgrl import InputError
from cgrl.cli import main
from cgrl.lora import Entity, Example, LoraTask, load_classifier, optuna_objective, write_result
from cgrl_env.tasks.lora.corpus import load_corpus
from cgrl_env.tasks.lora.encoding import encode
from cgrl_env.tasks.lora.trials import best_trial
from support import ENCODER, ROOT, code_of, write_corpus

peft = pytest.importorskip("peft")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.usefixtures("encoder")

CAUSAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GOOD = {
    "learning_rate": 8e-3,
    "schedule": "constant",
    "warmup": 0.1,
    "weight_decay": 0.01,
    "max_grad_norm": 1.0,
    "rank": 8,
    "scale": 2.0,
    "dropout": 0.1,
    "targets": "all",
}
SMALL = {"layers": 2, "trained_layers": 1, "examples": 60, "epochs": 2, "batch_size": 10}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Makes the folder of an untrained model of some architecture."""

    def make(kind="bert"):
        folder = tmp_path_factory.mktemp(kind)
        tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
        sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 2, "pad_token_id": 0}
        config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes)
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return make


def weights(classifier):
    return torch.cat([p.flatten() for p in classifier.model.parameters() if p.requires_grad])


def flags(data, model):
    options = SMALL | {"data": data, "model": model}
    return ["--env", "lora-chisiec", "--task", *(f"{n}={v}" for n, v in options.items())]


@pytest.mark.parametrize(
    "options",
    [{"model": ENCODER}, {"recipe": "published", "model": CAUSAL}],
    ids=["encoder", "causal in 4 bits"],
)
def test_an_adapter_learns_leaves_no_trace_and_loads(options, data):
    task = LoraTask(data=data, **SMALL | options | {"epochs": 5})
    tuner = task.fine_tuner
    base = {name: value.clone() for name, value in tuner.backbone.model.state_dict().items()}
    assert any(value.dtype == torch.uint8 for value in base.values()) == ("recipe" in options)
    first = weights(tuner.fit(GOOD, seed=0, share=0.2))
    # At the usual rate, the causal model's result turns on the processor's rounding.
    rate = 3e-3 if "recipe" in options else GOOD["learning_rate"]
    assert task.evaluate(GOOD | {"learning_rate": rate}).scores.accuracy > 0.8
    tuner.fit(GOOD | {"targets": "attention", "rank": 3}, seed=1, share=0.2)
    torch.manual_seed(5)
    state = torch.get_rng_state()
    assert torch.equal(weights(tuner.fit(GOOD, seed=0, share=0.2)), first)
    assert not torch.equal(weights(tuner.fit(GOOD, seed=1, share=0.2)), first)
    assert torch.equal(torch.get_rng_state(), state)
    after = tuner.backbone.model.state_dict()
    assert after.keys() == base.keys()
    assert all(torch.equal(after[name], value) for name, value in base.items())

    result = write_result(task, "out")
    predicted = load_classifier("out/adapter").predict(task.corpus.test)
    right = [
        label == example.label for label, example in zip(predicted, task.corpus.test, strict=True)
    ]
    assert np.mean(right) == result["test"]["accuracy"] > 0.8


def test_peft_alone_loads_the_saved_adapter_as_the_docs_say(data):
    task = LoraTask(data=data, model=ENCODER, **SMALL)
    task.score(GOOD)
    write_result(task, "out")
    ours = load_classifier("out/adapter")
    config = transformers.AutoConfig.from_pretrained("out/adapter")
    base = transformers.AutoModelForTokenClassification.from_pretrained(ENCODER, config=config)
    theirs = peft.PeftModel.from_pretrained(base, "out/adapter")
    prepared = ours.backbone.prepare(task.corpus.test)
    expected = ours.backbone.all_logits(ours.model, prepared)
    assert expected.abs().max() > 0.5
    assert ours.backbone.all_logits(theirs, prepared) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert", "mpnet", "gpt2", "qwen2"])
def test_the_cached_lower_layers_give_what_the_whole_model_gives(kind, tiny, data):
    tuner = LoraTask(data=data, model=tiny(kind), **SMALL | {"layers": 3}).fine_tuner
    backbone, examples = tuner.backbone, tuner.splits["validation"]
    counts = {
        targets: len(weights(tuner.fit(GOOD | {"targets": targets}, seed=0, share=0)))
        for targets in ("attention", "feed_forward", "all")
    }
    assert counts["all"] > max(counts["attention"], counts["feed_forward"])
    model, cached = tuner.fit(GOOD, seed=0).model, backbone.prepare(examples, keep_hidden=True)
    assert len(cached.hidden) == len(examples)
    alone = torch.cat([backbone.all_logits(model, backbone.prepare([one])) for one in examples])
    assert backbone.all_logits(model, cached) == pytest.approx(
        alone, abs=0.05 * alone.abs().max().item()
    )


@pytest.mark.parametrize(("kind", "four_bit"), [("bert", False), ("qwen2", True)])
def test_checkpointing_keeps_fewer_activations_and_trains_the_same_adapter(
    kind, four_bit, tiny, data
):
    options = SMALL | {"model": tiny(kind), "four_bit": four_bit, "trained_layers": None}

    def train(**changes):
        task, kept = LoraTask("published", data=data, **options, **changes), []
        assert task.fine_tuner.backbone.model.config._attn_implementation == "sdpa"

        def keep(tensor):
            kept.append(tensor.numel())
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            return weights(task.fine_tuner.fit(GOOD, seed=0)), sum(kept), task.fingerprint

    saving, plain = train(), train(gradient_checkpointing=False)
    assert torch.equal(saving[0], plain[0])
    assert saving[1] < plain[1] / 3
    assert saving[2] == plain[2]


def test_dropout_drops_its_share_and_keeps_the_mean():
    from cgrl_env.tasks.lora.adapter import _CpuDropout

    torch.manual_seed(0)
    dropped = _CpuDropout(0.3)(torch.ones(333, 301))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_the_sample_is_stratified(data):
    from cgrl_env.tasks.lora.fine_tuner import stratified_sample

    train = load_corpus(data).train
    half = Counter(example.label for example in stratified_sample(train, 60))
    assert {label: 2 * count for label, count in half.items()} == Counter(e.label for e in train)


@pytest.mark.parametrize("model", [ENCODER, CAUSAL])
def test_long_text_is_cropped_and_never_loses_an_entity(model):
    tokenizer, rng = transformers.AutoTokenizer.from_pretrained(model), np.random.default_rng(0)
    words = rng.choice(["old", "king", "[SEP]", "{", "]", "river"], 3000).tolist()
    starts = np.cumsum([0, *(len(word) + 1 for word in words)])
    places = [(0, 2999), (2998, 5), (7, 7), (10, 11), *rng.integers(3000, size=(20, 2))]
    for pair in places:
        head, tail = (Entity("X", starts[at], starts[at + 1] - 1) for at in pair)
        [(tokens, spans)] = encode([Example(" ".join(words), head, tail)], tokenizer, context=4)
        assert len(tokens) < 45
        assert tokenizer.sep_token_id not in tokens[:-1]
        for at, (start, end), marks in zip(pair, spans, ["[]", "{}"], strict=False):
            read = tokenizer.decode(tokens[start:end]).lower().replace(" ", "")
            assert read[0] + read[-1] == marks
            assert words[at].lower() in read[2:-1]


def test_a_trial_that_diverges_or_runs_out_of_memory_fails_alone(tiny, data):
    task = LoraTask(data=data, model=tiny(), **SMALL)
    assert "isn't finite" in task.evaluate(GOOD | {"learning_rate": 1e30}).error
    assert "allocate memory" in task.evaluate(GOOD | {"rank": 2**45}).error
    assert math.isnan(task.score(GOOD | {"rank": 2**45}))
    with pytest.raises(InputError, match="None of the 2 trials"):
        write_result(task, "out")
    assert task.score(GOOD) == LoraTask(data=data, model=task.recipe.model, **SMALL).score(GOOD) > 0


def test_memory_is_flat_over_20_trials(data):
    task, sizes = LoraTask(data=data, model=ENCODER, **SMALL | {"examples": 10}), []
    for number in range(20):
        # An adapter of this rank and its optimiser's state take about 33 MB.
        task.score(GOOD | {"rank": 300, "warmup": number / 100})
        sizes.append(psutil.Process().memory_info().rss / 2**20)
    assert min(sizes[-3:]) < max(sizes[:3]) + 60


def test_a_missing_model_is_named_and_a_models_own_code_never_runs(tiny, data):
    with pytest.raises(InputError, match="Set the option model"):
        LoraTask(data=data, model="./nowhere")
    folder = tiny()
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_bytes())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="no code from the model's authors"):
        LoraTask(data=data, model=folder)
    assert not (folder / "ran").exists()


def test_maximize_keeps_the_best_adapter_and_the_search_never_sees_the_test_split(tiny, data):
    options = {"model": tiny(), "folder": "out", **SMALL}
    task = LoraTask(data=data, **options)
    task.fine_tuner.splits["test"], held_back = None, task.corpus.test
    found = cgrl.maximize(task.score, task.space, 10, seed=0, n_jobs=2, progress=False)
    task.fine_tuner.splits["test"] = held_back
    result = write_result(task, "out")
    assert result["validation"]["composite_f1"] == found.best_value
    assert task.score(result["config"]) == found.best_value
    assert len(pd.read_csv("out/trials.csv")) == 10
    assert "'=away" in list(pd.read_csv("out/classes.csv").label)
    assert len([path for path in Path("out/trials").iterdir() if path.is_dir()]) == 1
    with pytest.raises(InputError, match="differ in seed"):
        LoraTask(data=data, seed=1, **options)


def test_optunas_pruner_stops_a_poor_trial_and_the_rate_is_found_to_matter(data):
    task = LoraTask(data=data, model=ENCODER, **SMALL | {"epochs": 3})
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(1))
    for rate in (8e-3, 1e-5):
        study.enqueue_trial(GOOD | {"learning_rate": rate})
    study.optimize(optuna_objective(task), 2)
    good, poor = study.trials
    assert (good.last_step, poor.state.name) == (3, "PRUNED")
    assert good.value == good.intermediate_values[3] == good.user_attrs["composite_f1"]
    assert good.value == LoraTask(data=data, model=ENCODER, **SMALL | {"epochs": 3}).score(GOOD)
    for number, rate in enumerate(np.geomspace(1e-5, 1e-2, 10)):
        task.score(GOOD | {"learning_rate": rate, "weight_decay": 0.01 * (1 + number % 3)})
    assert next(iter(write_result(task, "out")["importance"])) == "learning_rate"


def test_the_environment_and_evaluate_run_on_it(tiny, data, capsys):
    model = tiny()
    env = gym.make("cgrl_env:cgrl/lora-chisiec-v0", budget=1, data=data, model=model, **SMALL)
    env.reset(seed=0)
    info = env.step(env.action_space.sample())[4]
    assert info["loss"] == 1 - best_trial(env.unwrapped.task.trials.all()).composite_f1
    methods = ["--methods", "cold", "ppo-basic", "hyperband"]
    assert main(["evaluate", *flags(data, model), *methods, "--budget=3", "--seeds=1", "-j1"]) == 0
    assert len(list(Path("results/jobs").glob("*/adapter/adapter_model.safetensors"))) == 3


def test_a_killed_search_resumes_without_repeating_a_finished_trial(tiny, data, capsys):
    arguments = [*flags(data, tiny()), "--budget", "20"]
    run = Path("logs/ppo/lora-chisiec_1")
    with subprocess.Popen([sys.executable, ROOT / "train.py", *arguments]) as training:
        while len(list(run.glob("trials/*.json"))) < 17:  # PPO has been updated once by then
            assert training.poll() is None
            time.sleep(0.02)
        training.kill()
    finished = {path: path.read_bytes() for path in run.glob("trials/*.json")}
    assert len(finished) < 20
    assert main(["train", "--resume", str(run)]) == 0
    assert "Test: composite_f1" in capsys.readouterr().out
    assert all(path.read_bytes() == content for path, content in finished.items())
    assert len(list(run.glob("trials/*.json"))) == len(pd.read_csv(run / "evaluations.csv")) == 20


def test_the_code_in_the_docs_runs(data):
    small = "".join(
        f"{n}={v!r}, " for n, v in (SMALL | {"data": str(data), "model": ENCODER}).items()
    )
    code = code_of("docs/lora.md").replace("LoraTask(", f"LoraTask({small}").replace("=20", "=2")
    exec(code.replace("google-bert/bert-base-chinese", ENCODER), {})
    assert Path("lora/search.png").is_file()
