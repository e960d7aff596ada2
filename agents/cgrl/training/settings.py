"""What defines a training run. The command line's flags are made from these fields."""

from dataclasses import dataclass, field, replace
from typing import Any

from cgrl_env.errors import InputError, require_count, require_known
from cgrl_env.reward import TERMS, reward_weights
from cgrl_env.search import search_settings
from cgrl_env.search.observation import OPENING
from cgrl_env.tasks.experience import EXPERIENCES

_ON_POLICY = {"gamma": 0.9, "policy_kwargs": {"log_std_init": -0.9, "net_arch": [64, 64]}}
_OFF_POLICY = {
    "gamma": 0.9,
    "learning_rate": 1e-3,
    "buffer_size": 100_000,
    "learning_starts": 2_000,
    "train_freq": 1,
    "gradient_steps": 2,
    "policy_kwargs": {"net_arch": [64, 64]},
}
HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "ppo": {
        **_ON_POLICY,
        "learning_rate": 1e-3,
        "gae_lambda": 0.8,
        "n_steps": 100,
        "batch_size": 400,
        "n_epochs": 6,
    },
    "a2c": {
        **_ON_POLICY,
        "learning_rate": 1e-3,
        "gae_lambda": 0.8,
        "n_steps": 8,
        "normalize_advantage": True,
    },
    "sac": {**_OFF_POLICY, "ent_coef": "auto_0.02"},
    "td3": _OFF_POLICY,
    "ddpg": _OFF_POLICY,
}
# On -v1 a step costs ten times as much, and there is far less to learn: which offer to take. A
# linear actor with weight decay keeps to the usual offer wherever the reward is only noise.
_LINEAR = {"net_arch": {"pi": [], "vf": [32]}, "log_std_init": -0.7}
_STEERING: dict[str, dict[str, Any]] = {
    "ppo": {
        "learning_rate": 3e-3,
        "gae_lambda": 0.7,
        "n_steps": 50,
        "batch_size": 200,
        "policy_kwargs": _LINEAR | {"optimizer_kwargs": {"weight_decay": 0.02}},
    },
    "a2c": {"learning_rate": 3e-3, "gae_lambda": 0.7, "policy_kwargs": _LINEAR},
}
# The other terms pay for single losses. They add noise, and favour the safe offer.
_STEERING_REWARD = dict.fromkeys(TERMS, 0.0) | {"improvement": 1.0}
ON_POLICY = ("ppo", "a2c")
# A policy that starts from a portfolio is near a sharp optimum, which large steps would lose.
_FINE_TUNING_RATE, _FINE_TUNING_LOG_STD = 1e-4, -2.3
_STEPS, _VALIDATIONS = 12_800, 2
_RECORDED_STEPS = 8_000  # models of a few studies are soon learned, and are trained on four times
_MOST_BETWEEN_VALIDATIONS = 16_000
_V0_STEPS, _V0_OFF_POLICY_STEPS = 160_000, 48_000

TRAINING_SEARCH: dict[int, dict[str, Any]] = {
    0: {"pool_size": 32, "trees": 12, "refinements": 0},
    1: {"trees": 12, "refinements": 2},
}
"""For each version of the environment: lighter than the search that validates and uses the policy.
What is learned carries over."""


def _setting(default: Any, description: str, *flags: str) -> Any:
    return field(default=default, metadata={"help": description, "flags": flags})


@dataclass(frozen=True)
class TrainingSettings:
    env: str = _setting(
        "synthetic",
        "synthetic, a real model such as lightgbm, yahpo-<scenario>, recorded, lora-chisiec, "
        "stopping, or your own as file.py:Class",
    )
    algo: str = _setting("ppo", "ppo, a2c, sac, td3, ddpg, or any SB3 algorithm as module:Class")
    seed: int = _setting(0, "seed of the whole run")
    n_timesteps: int | None = _setting(None, "steps to train for (default: 12,800)", "-n")
    budget: int = _setting(25, "evaluations in the longest episode")
    n_envs: int = _setting(16, "episodes that run side by side")
    eval_freq: int | None = _setting(None, "steps between validations (default: 6,400 to 16,000)")
    portfolio: int | None = _setting(
        None, "start by imitating a greedy portfolio of this size (default: 0)"
    )
    experience: str = _setting(
        "all", "what the search learns from the train split: a prior, all (winners too) or none"
    )
    env_version: int | None = _setting(
        None, "1 to see the surrogate's beliefs, or 0 not to (default: 1, and 0 as published)"
    )
    preset: str = _setting("default", "the search's settings: default or paper")
    online: bool = _setting(False, "learn within one run on one instance, as published")
    instance: str | None = _setting(None, "the instance for --online (default: the first)")
    base: str = _setting("auto", "for --runs, the knowledge to build on: auto, none or a policy")
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    search: dict[str, Any] = field(default_factory=dict)
    reward: dict[str, float] = field(default_factory=dict)
    objective: dict[str, float] = field(default_factory=dict)
    task: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if ":" not in self.algo:
            require_known("algorithm", self.algo, HYPERPARAMETERS)
        require_known("experience", self.experience, EXPERIENCES)
        if self.env_version is not None:
            require_count("env_version", self.env_version, low=0, high=1)
        if self.env_version and self.online:
            raise InputError("The online mode runs on the -v0 environments, as published.")
        require_count("seed", self.seed, low=0, high=2**32 - 1)
        for name in ("budget", "n_envs"):
            require_count(name, getattr(self, name))
        for name in ("n_timesteps", "eval_freq"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if self.portfolio is not None:
            require_count("portfolio", self.portfolio, low=0, high=OPENING)
        if self.instance is not None and not self.online:
            raise InputError("--instance goes with --online. Other runs learn on the train split.")
        if self.base != "auto" and self.env != "recorded":
            raise InputError("--base goes with --runs.")
        if not isinstance(network := self.hyperparameters.get("policy_kwargs", {}), dict):
            raise InputError(f"policy_kwargs must be like dict(net_arch=[64]), not {network!r}.")
        search_settings(self.preset, **self.search)
        reward_weights(**self.reward)

    def resolved(self) -> TrainingSettings:
        """With every default spelled out, so that a later release resumes the same run."""
        asks_for_agent = self.n_timesteps or self.algo != "ppo" or self.hyperparameters
        if self.online or (self.env == "recorded" and not (asks_for_agent or self.task)):
            return self
        version = int(self.preset != "paper") if self.env_version is None else self.env_version
        on_policy = self.algo in ON_POLICY
        usual = _STEPS if version else _V0_STEPS if on_policy else _V0_OFF_POLICY_STEPS
        steps = self.n_timesteps or (_RECORDED_STEPS if self.env == "recorded" else usual)
        portfolio = self.portfolio
        if portfolio is None:
            portfolio = 4 if on_policy and not version else 0
        defaults = _defaults(self.algo, version)
        if portfolio and on_policy and not version:
            careful = defaults["policy_kwargs"] | {"log_std_init": _FINE_TUNING_LOG_STD}
            defaults = defaults | {"learning_rate": _FINE_TUNING_RATE, "policy_kwargs": careful}
        if "learning_starts" in defaults:  # a short run must not end before its first update
            defaults = defaults | {"learning_starts": min(defaults["learning_starts"], steps // 4)}
        network = defaults["policy_kwargs"] | self.hyperparameters.get("policy_kwargs", {})
        return replace(
            self,
            n_timesteps=steps,
            eval_freq=self.eval_freq
            or min(max(steps, usual) // _VALIDATIONS, _MOST_BETWEEN_VALIDATIONS),
            portfolio=portfolio,
            env_version=version,
            hyperparameters=defaults | self.hyperparameters | {"policy_kwargs": network},
            search=({} if version else {"initial_design": portfolio or 4}) | self.search,
            reward=vars(reward_weights(**(_STEERING_REWARD if version else {}) | self.reward)),
        )

    @property
    def task_options(self) -> dict[str, Any]:
        return self.task | ({"objective": self.objective} if self.objective else {})


def _defaults(algo: str, version: int) -> dict[str, Any]:
    """Another algorithm gets those of PPO's or TD3's that it takes."""
    if algo in HYPERPARAMETERS:
        return HYPERPARAMETERS[algo] | (_STEERING.get(algo, {}) if version else {})
    from cgrl.training.algorithms import arguments_of, find_algorithm

    taken = arguments_of(find_algorithm(algo))
    like = _defaults("td3" if "buffer_size" in taken else "ppo", version)
    like = like if "gamma" in taken else {}
    return {"policy_kwargs": {}} | {name: value for name, value in like.items() if name in taken}
