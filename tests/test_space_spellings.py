"""Tuples, constants and SciPy's distributions in a space."""

import re

import numpy as np
import pytest
from scipy import stats

import cgrl
from cgrl.integrations.sklearn.spaces import read_space
from cgrl.spaces import as_space
from test_space import walk


def values_of(parameter):
    return [config["a"] for config in walk(as_space({"a": parameter}))]


@pytest.mark.parametrize(
    ("pair", "spellings"),
    [
        ((0.0, 1), "cgrl.Float(0.0, 1) for a range, or [0.0, 1] for"),
        ((np.int64(1), 10), "cgrl.Int(1, 10) for a range, or [1, 10] for"),
        ((0.001, 1.0, "log-uniform"), "cgrl.Float(0.001, 1.0, log=True)"),
    ],
)
def test_a_tuple_that_others_read_as_a_range_is_refused(pair, spellings):
    with pytest.raises(cgrl.InputError, match=f"'a'.*{re.escape(spellings)}"):
        cgrl.Optimizer({"a": pair})


def test_a_pair_in_a_condition_on_a_number_is_refused():
    with pytest.raises(cgrl.InputError, match=r"'b'.*Range\(0, 0.5\).*\[0, 0.5\]"):
        cgrl.Space({"a": cgrl.Float(0, 1), "b": cgrl.Int(1, 3, when={"a": (0, 0.5)})})


@pytest.mark.parametrize("choices", [(True, False), (1, 2, 3), (1, None), (1, 2, "auto"), (5,)])
def test_other_tuples_are_choices(choices):
    assert values_of(choices) == list(choices)


@pytest.mark.parametrize("branches", [1, 2])
def test_a_pair_is_two_choices_for_scikit_learn(branches):
    space, to_params = read_space([{"C": (1, 10), "kernel": "rbf"}] * branches)
    expected = [{"C": 1, "kernel": "rbf"}, {"C": 10, "kernel": "rbf"}] * branches
    assert [to_params(config) for config in walk(space)] == expected


@pytest.mark.parametrize("value", [10, 0.5, True, None, "hinge", b"ab", np.float32(2)])
def test_a_plain_value_is_a_constant(value):
    space = {"a": value, "x": cgrl.Float(0, 1)}
    assert cgrl.minimize(lambda c: c["x"], space, 3, progress=False).best_config["a"] is value


@pytest.mark.parametrize("value", [{"low": 0, "high": 1}, {1, 2}, lambda: 1])
def test_what_may_describe_a_range_is_no_constant(value):
    with pytest.raises(cgrl.InputError, match="list of one"):
        as_space({"a": value})


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (stats.rv_discrete(values=([0.1, 0.5, 2.5], [0.3, 0.3, 0.4])), [0.1, 0.5, 2.5]),
        (stats.rv_discrete(values=([1.0, 2.0], [0.5, 0.5])), [1.0, 2.0]),
        (stats.rv_discrete(values=([1, 5, 9, 700], [0.5, 0, 0.4999, 1e-4]))(loc=1), [2, 10, 701]),
        (stats.binom(12, 0.5), list(range(13))),
        (stats.Binomial(n=12, p=0.5), list(range(13))),
        (stats.bernoulli(0.5, loc=0.5), [0.5, 1.5]),
        (stats.randint(0, 3, loc=0.5), [0.5, 1.5, 2.5]),
        (stats.poisson(0.1, loc=0.25), [0.25, 1.25, 2.25]),
    ],
)
def test_a_discrete_distribution_keeps_its_values_and_their_type(distribution, expected):
    assert repr(values_of(distribution)) == repr(expected)


@pytest.mark.parametrize("distribution", [stats.randint, stats.randint(3, 1)])
def test_a_distribution_without_valid_arguments_is_named(distribution):
    with pytest.raises(cgrl.InputError, match="'a'"):
        as_space({"a": distribution})
