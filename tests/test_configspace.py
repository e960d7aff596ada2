import json

import ConfigSpace as cs
import pytest

from cgrl import Choice, Float, InputError, Int
from cgrl.spaces import as_space
from cgrl_env.space import read_configspace
from test_space import walk


def rich_space():
    space = cs.ConfigurationSpace()
    a, size = cs.Categorical("a", ["x", "y", "z"]), cs.Categorical("size", [8, 2, 4], ordered=True)
    m, n = cs.Integer("m", (1, 4), default=1), cs.Integer("n", (1, 4), default=1)
    p, q, r = (cs.Categorical(name, [0, 1]) for name in "pqr")
    space.add(a, size, m, n, p, q, r, cs.Constant("k", "fixed"))
    space.add(
        cs.OrConjunction(cs.EqualsCondition(p, a, "x"), cs.GreaterThanCondition(p, size, 2)),
        cs.AndConjunction(cs.NotEqualsCondition(q, a, "y"), cs.LessThanCondition(q, m, 3)),
        cs.AndConjunction(cs.GreaterThanCondition(r, n, 1), cs.LessThanCondition(r, n, 4)),
        cs.ForbiddenGreaterThanRelation(m, n),
        cs.ForbiddenAndConjunction(cs.ForbiddenInClause(a, ["z"]), cs.ForbiddenEqualsClause(n, 2)),
    )
    return space


def test_every_kind_of_clause_means_what_it_means_to_configspace(tmp_path):
    space = rich_space()
    space.seed(0)
    theirs = {frozenset(dict(config).items()) for config in space.sample_configuration(30_000)}
    space.to_json(tmp_path / "space.json")
    for source in (space, tmp_path / "space.json"):
        assert {frozenset(config.items()) for config in walk(as_space(source))} == theirs


OLD = {
    "hyperparameters": [
        {"name": "x", "type": "uniform_float", "lower": 0, "upper": 1, "q": 0.25, "default": 0.5},
        {"name": "n", "type": "uniform_int", "lower": 2, "upper": 8, "q": 2, "log": False},
        {"name": "größe", "type": "ordinal", "sequence": ["s", "m"], "default": "s"},
    ],
    "conditions": [],
    "forbiddens": [{"type": "RELATION", "left": "x", "right": "n", "lambda": "GT"}],
    "json_format_version": 0.2,
}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_an_old_file_however_it_was_saved(tmp_path, encoding, newline):
    text = json.dumps(OLD, indent=1, ensure_ascii=False).replace("\n", newline)
    (tmp_path / "old.json").write_bytes(text.encode(encoding))
    space = read_configspace(tmp_path / "old.json")
    assert space.parameters == {
        "x": Float(0, 1, step=0.25),
        "n": Int(2, 8, step=2),
        "größe": Choice(["s", "m"], ordered=True),
    }
    assert len(space.forbidden) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"forbiddens": [{"type": "NEW", "name": "x", "value": 1}]}, "clause 'NEW'"),
        ({"conditions": [{"type": "EQ", "child": "x", "parent": "w", "value": 1}]}, "parent 'w'"),
        (
            {"hyperparameters": [{"name": "x", "type": "normal_float", "mu": 0}]},
            "'x' needs a lower",
        ),
        ({"hyperparameters": OLD["hyperparameters"] * 2}, "'x' is defined twice"),
        ({"hyperparameters": [{"name": "x"}]}, "lacks 'type'"),
    ],
)
def test_what_cannot_be_read_is_never_dropped(change, cause):
    with pytest.raises(InputError, match=cause):
        read_configspace(OLD | change)


def test_a_missing_or_broken_file_is_named(tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps(OLD)[:50])
    for name in ("cut.json", "absent.json"):
        with pytest.raises(InputError, match=name):
            read_configspace(tmp_path / name)
