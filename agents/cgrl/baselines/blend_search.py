"""FLAML's BlendSearch, started from the cheapest model as its authors advise."""

import logging
import re
from typing import Any

import optuna
from flaml import tune
from flaml.tune.searcher import BlendSearch

from cgrl.baselines.problem import Problem
from cgrl_env.space import Choice, Int, Parameter

_COSTLY = re.compile("round|estimators|iter|epochs|leaves|leaf_nodes")


def blend_search(problem: Problem) -> None:
    """FLAML has no conditions between parameters, so it is shown them all."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("flaml").setLevel(logging.ERROR)
    parameters = problem.space.parameters
    costs: dict[str, Any] = {}
    if problem.seconds:
        costs = {"cost_attr": "seconds", "cost_budget": problem.seconds}
    searcher = BlendSearch(
        metric="loss",
        mode="min",
        space={name: _domain(p) for name, p in parameters.items() if p.axis.levels != 1},
        low_cost_partial_config={
            name: 0 if _by_index(p) else p.value(p.axis.low)
            for name, p in parameters.items()
            if _COSTLY.search(name) and p.axis.levels != 1
        },
        num_samples=problem.budget,
        seed=problem.seed,
        **costs,
    )

    def evaluate(codes: dict[str, Any]) -> dict[str, float]:
        config = {name: _value(p, codes.get(name, p.axis.low)) for name, p in parameters.items()}
        loss = problem.worst_if_failed(problem.evaluate(config))
        return {"loss": loss, "seconds": problem.last_seconds}

    tune.run(
        evaluate, search_alg=searcher, num_samples=problem.budget, verbose=0, use_ray=False, **costs
    )


def _by_index(parameter: Parameter) -> bool:
    return isinstance(parameter, Choice) or parameter.axis.step != isinstance(parameter, Int)


def _domain(parameter: Parameter) -> Any:
    low, high, _, log = parameter.axis
    if isinstance(parameter, Choice) and not parameter.has_order:
        return tune.choice([str(index) for index in range(parameter.axis.levels)])
    if _by_index(parameter):
        return tune.randint(0, parameter.axis.levels)
    if isinstance(parameter, Int):
        return (tune.lograndint if log else tune.randint)(int(low), int(high) + 1)
    return (tune.loguniform if log else tune.uniform)(low, high)


def _value(parameter: Parameter, code: Any) -> Any:
    low, high, step, _ = parameter.axis
    number = low + float(code) * step if _by_index(parameter) else float(code)
    return parameter.value(min(max(number, low), high))
