"""The methods by name. A method's libraries are imported only when it runs."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cgrl.advice.policy import Policy, shipped_policies
from cgrl.advice.stopping import SHIPPED as SHIPPED_STOPPING
from cgrl.baselines.method import Method
from cgrl.baselines.own_agent import OwnAgent
from cgrl_env.errors import InputError, require_known
from cgrl_env.loading import load_object, short_name
from cgrl_env.reward import TERMS
from cgrl_env.tasks import Task
from cgrl_env.tasks.real.trained import TrainedTask

_SEARCH = ("cgrl_env.search", "cgrl_env.space", "cgrl.optimizer", "cgrl.advice.policy")
_SAMPLER = ("cgrl.running.study", "cgrl.integrations.optuna.sampler")
_KNOWLEDGE = ("cgrl.advice", *map(str, shipped_policies().values()))
_ONLINE = (*_SEARCH, "cgrl_env.env", "cgrl_env.reward", "cgrl.training.online")
_PRUNER = ("cgrl_env.stopping", str(SHIPPED_STOPPING))
_GRID = ("cgrl.baselines.designs",)
# The change in score since the last step. From new bests alone, PPO learns nothing in one run.
_PLAIN_REWARD = dict.fromkeys(TERMS, 0.0) | {"progress": 1.0, "degradation": 1.0}


def _method(name: str, function: str, *packages: str, **settings: Any) -> Method:
    return Method(name, f"cgrl.baselines.{function}", settings, packages, extra="baselines")


def _ours(name: str, function: str = "search", *sources: str, **settings: Any) -> Method:
    method = _method(name, f"ours:{function}", "numba", **settings)
    return replace(method, sources=(*_SEARCH, *sources), takes_trade_offs=True)


def _cold(name: str, function: str = "search", *sources: str, **settings: Any) -> Method:
    """A control: it gets no knowledge, whatever the default policy is."""
    return _ours(name, function, *sources, policy=None, **settings)


def _online(name: str, **settings: Any) -> Method:
    method = _method(name, "online:online", "numba", "stable-baselines3", "torch", **settings)
    return replace(method, sources=_ONLINE)


def _peer(name: str, function: str, *packages: str, **settings: Any) -> Method:
    method = _method(name, f"samplers:{function}", "optuna", *packages, **settings)
    return replace(method, takes_trade_offs=True)


def _optuna(name: str, sampler: str, **settings: Any) -> Method:
    return _peer(name, "optuna_sampler", sampler=sampler, **settings)


def _pruned(method: Method) -> Method:
    sources = (*method.sources, "cgrl.baselines.pruned", "cgrl.baselines.samplers")
    return replace(method, sources=sources, check=_needs_fidelity, takes_trade_offs=False)


def _needs_fidelity(task: Task) -> None:
    if not task.has_fidelity:
        raise InputError("it needs a task with a fidelity, such as epochs or rounds.")


def _needs_network(task: Task) -> None:
    if not (isinstance(task, TrainedTask) and task.written.model == "mlp"):
        raise InputError("it needs the real MLP, as in --suite real-mlp.")


def _needs_training(task: Task) -> None:
    task.instances("train")


def _needs_space(policy: Path, task: Task) -> None:
    Policy.load(policy).fit(task.space)


METHODS = {
    method.name: method
    for method in [
        _ours("cgrl", "defaults", *_KNOWLEDGE),
        _ours("default-sampler", "sampler", *_SAMPLER, *_KNOWLEDGE),
        _pruned(_ours("cgrl-pruner", "pruned_sampler", *_SAMPLER, *_KNOWLEDGE, *_PRUNER)),
        _cold("cold"),
        _cold("cold-8-pending", pending=8),
        _cold("sampler", "sampler", *_SAMPLER),
        replace(
            _ours("portfolio", "portfolio", "cgrl.training.portfolio", size=8),
            check=_needs_training,
        ),
        # The published method, its ablations and its controls.
        _online("paper"),
        _online("ppo-basic", pool_size=1, reward=_PLAIN_REWARD),
        _online("ppo-centers", surrogate="none", reward=_PLAIN_REWARD),
        _online("ppo-forest", reward=_PLAIN_REWARD),
        _online("paper-improvement", reward={"improvement": 3.0}),
        _online("paper-progress", reward={"progress": 0.3}),
        _online("paper-near-best", reward={"near_best": 0.15}),
        _online("paper-penalties", reward={"degradation": 0.3, "stagnation": 0.06}),
        _cold("cgbp", preset="paper", center="incumbent"),
        _cold("random-center", preset="paper", center="random"),
        # Peers.
        _optuna("random", "RandomSampler"),
        _optuna("tpe", "TPESampler"),
        _optuna("tpe-group", "TPESampler", multivariate=True, group=True),
        _peer("gp", "gaussian_process", "torch", "scipy"),
        _peer("nsga-ii", "nsga_ii"),
        replace(_method("smac", "smac:smac", "smac", "scikit-learn"), extra="smac"),
        _method("flaml", "blend_search:blend_search", "flaml", "optuna"),
        replace(_method("hyp-rl", "hyp_rl:hyp_rl", "torch"), sources=_GRID),
        replace(_method("hyperq", "hyperq:hyperq"), sources=_GRID),
        _method("grid", "designs:grid"),
        _method("sobol", "designs:sobol", "scipy"),
        _method("art", "designs:adaptive_random", candidates=10),
        _method("cma-es", "evolution:cma_es", "cmaes", "pymoo"),
        _method("ga", "evolution:pymoo", "cmaes", "pymoo", algorithm="GA"),
        _method("pso", "evolution:pymoo", "cmaes", "pymoo", algorithm="PSO"),
        _method("de", "evolution:pymoo", "cmaes", "pymoo", algorithm="DE"),
        _method("aco", "ants:ant_colony", "pygmo"),
        _pruned(_method("hyperband", "pruned:hyperband", "optuna", sampler="RandomSampler")),
        _pruned(_method("bohb", "pruned:hyperband", "optuna", sampler="TPESampler")),
        _pruned(_method("tpe-median", "pruned:tpe_with", "optuna", pruner="MedianPruner")),
        _pruned(
            _method("tpe-halving", "pruned:tpe_with", "optuna", pruner="SuccessiveHalvingPruner")
        ),
        replace(
            _method("pbt", "population:pbt", "ray", "torch"),
            extra="ray",
            sources=("cgrl.baselines.ray_population",),
            check=_needs_network,
            takes_seconds=False,  # the budget is the population's size
        ),
    ]
}


def find_method(name: str, policy: Path | OwnAgent | None = None) -> Method:
    """A built-in method, or a user's as `file.py:function`. Only "cgrl" uses the `policy`."""
    if ":" in name:
        if not callable(load_object(name)):
            raise InputError(f"{name} isn't a function.")
        return Method(short_name(name), name, takes_trade_offs=True)
    require_known("method", name, METHODS)
    if name != "cgrl" or policy is None:
        return METHODS[name]
    if isinstance(policy, OwnAgent):
        file = str(policy.file)
        method = _method(name, "own_agent:own_agent", "numba", **policy._asdict() | {"file": file})
        return replace(method, sources=(*_SEARCH, "cgrl.advice", file), check=policy.check)
    method = _ours(name, "search", "cgrl.advice", str(policy), policy=str(policy))
    return replace(method, check=partial(_needs_space, policy))
