"""Hyperparameter tuning as a Gymnasium environment. Importing this registers the ids."""

import gymnasium

from cgrl_env.tasks import TASKS

for _name in TASKS:
    gymnasium.register(f"cgrl/{_name}-v0", "cgrl_env.env:TuningEnv", kwargs={"task": _name})
    gymnasium.register(f"cgrl/{_name}-v1", "cgrl_env.env:BeliefEnv", kwargs={"task": _name})
    if _name not in ("recorded", "lora-chisiec"):  # these have one metric
        _front, _kwargs = "cgrl_env.front_env:FrontEnv", {"task": _name}
        gymnasium.register(f"cgrl/front-{_name}-v0", _front, kwargs=_kwargs)
        gymnasium.register(
            f"cgrl/mo-{_name}-v0",
            _front,
            disable_env_checker=True,  # it wants a scalar reward
            kwargs=_kwargs | {"vector_reward": True},
        )
gymnasium.register("cgrl/stopping-v0", "cgrl_env.stopping.env:StoppingEnv")
