import itertools
import json
import pickle
from collections import Counter

import numpy as np
import pytest

from cgrl import Choice, Float, InputError, Int, Range, Relation, Space
from cgrl_env.space.matching import align
from cgrl_env.space.stored import dump_space, load_space
from support import distinct, random_space


def walk(space):
    size = len(space)
    points = space.walk(np.zeros(size), np.ones(size), np.random.default_rng(0))
    return [space.decode(point) for point in points]


@pytest.mark.parametrize("seed", range(30))
def test_any_array_becomes_legal_points_that_survive_a_round_trip(seed):
    space = random_space(seed)
    raw = np.random.default_rng(seed).uniform(-0.3, 1.3, (40, len(space)))
    before = raw.copy()
    points = space.legalise(raw).points
    assert np.array_equal(raw, before)
    assert np.array_equal(space.legalise(points).points, points)
    assert ((points >= 0) & (points <= 1)).all()
    for point in points:
        config = space.decode(point)
        assert space.encode(config) == pytest.approx(point, abs=1e-14)
        for name, parameter in space.parameters.items():
            tests = (parameter.when or {}).items()
            assert (name in config) == all(p in config and config[p] in v for p, v in tests)
            if name in config and not isinstance(parameter, Choice):
                assert parameter.low <= config[name] <= parameter.high
                assert type(config[name]) is (int if isinstance(parameter, Int) else float)


@pytest.mark.parametrize("seed", range(20))
def test_walking_a_finite_space_finds_what_sampling_finds(seed):
    space = random_space(seed, finite=True)
    sampled = np.unique(space.sample(20_000, np.random.default_rng(0)), axis=0)
    configs = walk(space)
    assert len(configs) == distinct(configs) == len(sampled)


@pytest.mark.parametrize(
    "parameter",
    [
        Float(1e-5, 0.1, log=True),
        Float(0.1, 0.99),
        Float(-3e-300, 7e200),
        Float(0.1, 0.7, step=0.2),
        Float(0, 1, step=1 / 3),
        Int(1, 3, log=True),
        Int(900_000_000, 18_000_000_000, log=True),
        Int(-7, 8, step=5),
    ],
    ids=repr,
)
def test_a_bound_comes_back_as_itself(parameter):
    space = Space({"x": parameter})
    for bound in (parameter.low, parameter.high):
        assert space.decode(space.encode({"x": bound})) == {"x": bound}


def test_integers_reach_both_ends_as_often_as_the_middle():
    space = Space({"n": Int(1, 5)})
    counts = Counter(space.decode(np.array([u]))["n"] for u in (np.arange(500) + 0.5) / 500)
    assert counts == dict.fromkeys(range(1, 6), 100)


def test_steps_give_clean_values_within_the_bounds():
    assert [c["x"] for c in walk(Space({"x": Float(0.1, 0.45, step=0.1)}))] == [0.1, 0.2, 0.3, 0.4]
    assert [c["n"] for c in walk(Space({"n": Int(0, 10, step=4)}))] == [0, 4, 8]


def test_alternatives_ranges_and_forbidden_clauses():
    space = Space(
        {
            "a": Int(1, 3),
            "b": Int(1, 3),
            "c": Choice(["x"], when=[{"a": Range(low=3)}, {"a": [1], "b": 2}]),
        },
        forbidden=[{"a": [2], "b": [2]}, Relation("b", ">", "a", when={"a": [2]})],
    )
    expected = [
        {"a": a, "b": b} | ({"c": "x"} if a == 3 or (a, b) == (1, 2) else {})
        for a, b in itertools.product((1, 2, 3), repeat=2)
        if (a, b) not in [(2, 2), (2, 3)]
    ]
    assert sorted(walk(space), key=repr) == sorted(expected, key=repr)
    assert walk(load_space(json.loads(json.dumps(dump_space(space))))) == walk(space)


def test_an_inactive_child_changes_nothing():
    space = Space({"on": Choice([True, False]), "x": Float(0, 1, when={"on": [True]})})
    assert np.array_equal(space.encode({"on": False, "x": 0.1}), space.encode({"on": False}))


def test_choices_that_are_objects_survive_pickling():
    space = pickle.loads(pickle.dumps(Space({"c": Choice([[1], [2], {"a": 1}])})))
    for option in space.parameters["c"].choices:
        assert space.decode(space.encode({"c": option}))["c"] is option


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        (Float(2, 1), "above high"),
        (Float(0, 1, log=True), "low above 0"),
        (Float(0, float("inf")), "finite"),
        (Float(float("nan"), 1), "finite"),
        (Float("0", 1), "finite"),
        (Float(1, 2, log=True, step=0.5), "log=True"),
        (Int(1, 9, log=True, step=2), "log=True"),
        (Int(1, 9, step=0), "above 0"),
        (Int(0.5, 9), "whole"),
        (Int(0, 2**60), "too fine|whole"),
        (Choice([]), "needs 1 to"),
        (Choice("abc"), "must be a list"),
        (Choice(range(10**9)), "100,000"),
        (Float(0, 1, when={"knid": ["a"]}), "Did you mean 'kind'"),
        (Float(0, 1, when={"kind": ["z"]}), "never takes the value 'z'"),
        (Float(0, 1, when="kind"), "must be a dict"),
        (Int(0, 1, when={"bad": [1]}), "cycle"),
    ],
)
def test_a_bad_parameter_is_named(parameter, cause):
    with pytest.raises(InputError, match=cause) as caught:
        Space({"kind": Choice(["a", "b"]), "bad": parameter})
    assert "'bad'" in str(caught.value)


def test_too_many_parameters_are_refused():
    with pytest.raises(InputError, match="1,000"):
        Space({str(index): Float(0, 1) for index in range(1001)})


@pytest.mark.parametrize(
    ("config", "cause"),
    [({}, "'c' is missing"), ({"c": "z"}, "value 'z'"), ({"c": "a", "d": 1}, "parameter 'd'")],
)
def test_a_configuration_that_does_not_fit_is_refused(config, cause):
    with pytest.raises(InputError, match=cause):
        Space({"c": Choice(["a", "b"])}).encode(config)


def test_aligning_reorders_parameters_and_choices():
    reference = Space({"x": Float(1.0000000009e-4, 1, log=True), "c": Choice(["a", "b"])})
    aligned = align(Space({"c": Choice(["b", "a"]), "x": Float(1e-4, 1, log=True)}), reference)
    assert aligned.decode(np.zeros(2)) == {"x": 1e-4, "c": "a"}
