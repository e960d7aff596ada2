import contextlib
import itertools
import json

import ConfigSpace as cs
import numpy as np
import pytest

import cgrl
from cgrl import Choice, Float, InputError, Int
from cgrl.spaces import as_space
from cgrl_env.space import read_configspace
from cgrl_env.space.stored import dump_space, load_space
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


def random_configspace(rng):
    """Five parameters under nested conditions and forbidden clauses, and each one's values."""
    space = cs.ConfigurationSpace()
    kinds = [["x", "y"], ["x", "y", "z"], [8, 2, 4], [1, 2, 3]]
    values = {name: kinds[rng.integers(4)] for name in "abcde"}
    for name, own in values.items():
        choice = cs.Categorical(name, own, ordered=own is kinds[2])
        space.add(cs.Integer(name, (1, 3)) if own is kinds[3] else choice)

    def pick(items):
        return items[rng.integers(len(items))]

    def condition(child, depth):
        if depth and rng.random() < 0.5:
            join = pick([cs.AndConjunction, cs.OrConjunction])
            return join(condition(child, depth - 1), condition(child, depth - 1))
        parent = space[pick([name for name in values if name < child])]
        tests = [cs.EqualsCondition, cs.InCondition, cs.NotEqualsCondition, cs.NotEqualsCondition]
        test = pick(tests + [cs.LessThanCondition, cs.GreaterThanCondition] * parent.ORDERABLE)
        own = values[parent.name]
        return test(space[child], parent, own[1:] if test is cs.InCondition else pick(own))

    def ban(depth):
        if depth:
            join = pick([cs.ForbiddenAndConjunction] * 2 + [cs.ForbiddenOrConjunction])
            return join(ban(depth - 1), ban(0))
        target = space[pick("abcde")]
        ordered = [cs.ForbiddenLessThanEqualsClause, cs.ForbiddenGreaterThanClause]
        test = pick([cs.ForbiddenEqualsClause] + ordered * target.ORDERABLE)
        return test(target, pick(values[target.name]))

    space.add([condition(child, 2) for child in "bcde" if rng.random() < 0.85])
    clause = ban(2)
    if not clause.is_forbidden_value(dict(space.get_default_configuration())):
        space.add(clause)
    return space, values


@pytest.mark.parametrize("seed", range(20))
def test_random_spaces_allow_exactly_what_configspace_allows(seed):
    rng, space = np.random.default_rng(seed), None
    while space is None:  # ConfigSpace can't find a default for some of its own spaces
        with contextlib.suppress(cs.exceptions.ActiveHyperparameterNotSetError):
            space, values = random_configspace(rng)
    theirs = set()
    for row in itertools.product(*([None, *own] for own in values.values())):
        config = {name: value for name, value in zip(values, row, strict=True) if value}
        with contextlib.suppress(ValueError):
            cs.Configuration(space, config, allow_inactive_with_values=False)
            theirs.add(frozenset(config.items()))
    ours = as_space(json.loads(json.dumps(space.to_serialized_dict())))
    for read in (ours, load_space(json.loads(json.dumps(dump_space(ours))))):
        assert {frozenset(config.items()) for config in walk(read)} == theirs


@pytest.mark.parametrize(
    ("kind", "low", "step"),
    [("uniform_int", 8, 8), ("uniform_float", 0.5, 0.5), ("beta_int", 2, 8)],
)
def test_an_old_grid_on_a_log_scale_keeps_both(kind, low, step):
    high = low + 63 * step
    entry = {"name": "n", "type": kind, "lower": low, "upper": high, "q": step, "log": True}
    space = load_space(dump_space(read_configspace({"hyperparameters": [entry]})))
    grid = [low + step * index for index in range(64)]
    assert [config["n"] for config in walk(space)] == grid
    assert 0.6 < space.decode(np.array([0.5]))["n"] / (low * high) ** 0.5 < 1.2
    result = cgrl.minimize(lambda config: config["n"], space, 10, seed=0, progress=False)
    assert {trial.params["n"] for trial in result.study.trials} <= set(grid)


@pytest.mark.parametrize(("word", "symbol"), [("LESS", "<"), ("EQUALS", "=="), ("GREATER", ">")])
def test_the_relations_of_an_old_file(word, symbol):
    ban = {"type": "RELATION", "left": "x", "right": "n", "lambda": word}
    assert read_configspace(OLD | {"forbiddens": [ban]}).forbidden[0].comparison == symbol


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
        (
            {
                "conditions": [
                    {"type": "NEQ", "child": a, "parent": b, "value": v}
                    for a, b, v in [("x", "n", 2), ("n", "x", 1)]
                ]
            },
            "cycle",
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
