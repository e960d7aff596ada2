"""The LoRA task's files and scores, which need no model."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from cgrl import InputError
from cgrl.cli import main
from cgrl_env.tasks.lora.corpus import RELEASED, load_corpus
from cgrl_env.tasks.lora.scores import score_labels
from support import serving, write_corpus


@pytest.fixture
def chisiec():
    return Path(os.environ.get("CHISIEC_DATA") or pytest.skip("CHISIEC_DATA isn't set"))


def test_chisiec_has_its_published_sizes_and_five_tail_classes(chisiec):
    corpus = load_corpus()
    assert list(map(len, (corpus.train, corpus.validation, corpus.test))) == [6975, 824, 810]
    assert len(corpus.labels) == 12
    assert corpus.tail_labels == ["父母", "驻守", "出生于某地", "兄弟", "别名"]


def test_chisiec_is_downloaded_once_and_checked(chisiec, tmp_path, monkeypatch):
    expected = load_corpus().digest
    served = Path(shutil.copytree(chisiec, tmp_path / "served", copy_function=shutil.copyfile))
    monkeypatch.delenv("CHISIEC_DATA")
    (served / "coling_test.json").write_text("[]")
    with serving(served) as server:
        monkeypatch.setenv("CHISIEC_URL", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(InputError, match=r"doesn't match.*Set CHISIEC_DATA"):
            load_corpus()
        shutil.copyfile(chisiec / "coling_test.json", served / "coling_test.json")
        assert load_corpus().digest == expected
    assert load_corpus().digest == expected
    assert {path.name for path in (tmp_path / "cache/chisiec").iterdir()} == set(RELEASED)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(encoding, tmp_path):
    expected, path = load_corpus(write_corpus(tmp_path)), tmp_path / "train.json"
    text = json.dumps(json.loads(path.read_bytes(), parse_int=float), indent=1)  # as pandas has it
    path.write_text(text, encoding, newline="\r\n")
    assert load_corpus(tmp_path) == expected


@pytest.mark.parametrize(
    ("part", "field", "value", "cause"),
    [
        ("entities", "end", 999, "entity 0 runs from .* to 999"),
        ("entities", "start", -1, "entity 0 runs from -1"),
        ("entities", "start", "3", "entity 0 needs a whole number as 'start'"),
        ("relations", "type", "typo", "relation 0 has the unknown label 'typo'"),
        ("relations", "head", 2, "relation 0 names entity 2"),
        ("relations", "tail", -1, "relation 0 names entity -1"),
    ],
)
@pytest.mark.parametrize("name", ["train.json", "test.json"])
def test_a_bad_record_is_named_by_file_and_position(name, part, field, value, cause, tmp_path):
    labels = load_corpus(write_corpus(tmp_path)).labels
    (tmp_path / "types.json").write_text(json.dumps({"relations": labels}))
    records = json.loads((tmp_path / name).read_bytes())
    records[7][part][0][field] = value
    (tmp_path / name).write_text(json.dumps(records))
    with pytest.raises(InputError, match=rf"{name}, record 7 \(from 0\): {cause}"):
        load_corpus(tmp_path)


def test_a_missing_file_or_extra_says_what_to_do(tmp_path, monkeypatch, capsys):
    with pytest.raises(InputError, match=r"neither train\.json.*CHISIEC_DATA"):
        load_corpus(tmp_path)
    monkeypatch.setitem(sys.modules, "peft", None)
    assert main(["train", "--env", "lora-chisiec", "-f", str(tmp_path / "logs")]) == 2
    assert 'pip install ".[lora]"' in capsys.readouterr().err
    assert not (tmp_path / "logs").exists()


@pytest.mark.parametrize("seed", range(5))
def test_the_scores_are_scikit_learns_also_for_a_class_that_is_never_predicted(seed):
    rng = np.random.default_rng(seed)
    truth = rng.choice(list("abcde"), 200)
    predicted = np.where((rng.random(200) < 0.6) & (truth != "e"), truth, "a")
    scores = score_labels(truth.tolist(), predicted.tolist(), tail=["d", "e"])
    macro = f1_score(truth, predicted, average="macro")
    tail = f1_score(truth, predicted, average="macro", labels=["d", "e"])
    expected = 0.85 * macro + 0.15 * tail, macro, tail, accuracy_score(truth, predicted)
    assert scores[:4] == pytest.approx(expected)
    assert scores.f1_by_class["e"] == 0
