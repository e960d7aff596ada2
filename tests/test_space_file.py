"""Spaces in YAML, and the command lines that they fill in."""

import json

import pytest

from cgrl import Choice, Float, InputError, Int, Range, Relation, Space
from cgrl.running.shell.space_file import read_space
from cgrl.running.shell.template import Template
from cgrl_env.space.stored import dump_space

TEXT = """\
# Réglages du modèle, à vérifier
lr: {low: 1e-5, high: 0.1, log: yes}
depth: {low: 1, high: 1_000, step: 3}
share: {low: 0, high: 1, step: .25}
solver: [sgd, no, 007, 12:30, 2024-01-01]
momentum:
  low:\xa00
\xa0 high: "0.99"
  when: [{solver: sgd, depth: {low: 4}}, {solver: [no, 007]}]
size: {choices: [small, large], ordered: true}
layers: [[64], [64, 64], null, true]
on: 10
forbidden:
  - {solver: sgd, size: large}
  - lr > share
  - {left: lr, comparison: "==", right: momentum, when: {size: small}}
"""
SPACE = Space(
    {
        "lr": Float(1e-5, 0.1, log=True),
        "depth": Int(1, 1000, step=3),
        "share": Float(0, 1, step=0.25),
        "solver": Choice(["sgd", "no", "007", "12:30", "2024-01-01"]),
        "momentum": Float(
            0, 0.99, when=[{"solver": "sgd", "depth": Range(low=4)}, {"solver": ["no", "007"]}]
        ),
        "size": Choice(["small", "large"], ordered=True),
        "layers": Choice([[64], [64, 64], None, True]),
        "on": Choice([10]),
    },
    [
        {"solver": "sgd", "size": "large"},
        Relation("lr", ">", "share"),
        Relation("lr", "==", "momentum", when={"size": "small"}),
    ],
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_says_all_that_python_can_however_it_is_saved(encoding, newline, tmp_path):
    (tmp_path / "space.yaml").write_text(TEXT, encoding, newline=newline)
    assert dump_space(read_space(tmp_path / "space.yaml")) == dump_space(SPACE)


def test_a_configspace_file_is_read_too(tmp_path):
    entry = {"name": "n", "type": "uniform_int", "lower": 1, "upper": 9, "log": False}
    content = {"hyperparameters": [entry], "conditions": []}
    (tmp_path / "space.json").write_text(json.dumps(content, indent="\t"))
    assert read_space(tmp_path / "space.json").parameters["n"].axis == Int(1, 9).axis


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a line for each parameter"),
        ("- lr", "a line for each parameter"),
        ("a: [1]\nb: [2]\na: [3]", "line 3: 'a' is there twice"),
        ("a:\n\tlow: 1", "line 2.*not tabs"),
        ("a:\nlow: 1\nhigh: 2", "'a': It has no value"),
        ("a: {low: 1, hihg: 2}", "'a'.*Did you mean 'high'"),
        ("a: {low: 1}", "'a': It needs low and high"),
        ("a:\n  low: 0,5\n  high: 1", "low must be a number.*'0,5'"),
        ("a: {low: 0, high: 1, log: maybe}", "log must be true or false"),
        ("a: {low: 0.0, high: 1, log: true}", "'a': log=True needs low above 0"),
        ("a: {choices: [1], when: {b: 1}}", "Unknown parent 'b'"),
        ("a: {choices: [1], when: b == 1}", "a condition must be"),
        ("a: [1]\nforbidden: [a]", "should look like"),
        ("a: !!python/name:os.system", "line 1.*constructor"),
        ("a: [1]\n#" + "x" * 2**20, "over the 1 MB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named(text, message, tmp_path):
    (tmp_path / "space.yaml").write_text(text)
    with pytest.raises(InputError, match=f"space.yaml.*{message}"):
        read_space(tmp_path / "space.yaml")


@pytest.mark.parametrize(
    ("arguments", "filled"),
    [
        (["{a}", "--a={a},{b c}", "out/{trial}"], ["-0.00001", "--a=-0.00001,{a} $x", "out/7"]),
        (["--off", "{off}", "--on", "--x={off}", "-v", "{d}"], ["--on", "-v", "[true, null]"]),
        (["{{a}}", "${HOME}", '{"k": {"a": {a}}}'], ["{a}", "${HOME}", '{"k": {"a": -0.00001}}']),
    ],
)
def test_placeholders_are_filled_once_and_an_inactive_one_goes_with_its_option(arguments, filled):
    config = {"a": -1e-5, "b c": "{a} $x", "d": [True, None]}
    assert Template(["job", *arguments], [*config, "off"]).fill(config, 7) == ["job", *filled]


@pytest.mark.parametrize("argument", ["{rates}", "{rate:.3f}", "{ rate }"])
def test_an_unknown_placeholder_is_refused(argument):
    with pytest.raises(InputError, match=r"Unknown placeholder.*{rate}"):
        Template(["job", argument], ["rate"])
