"""Hyperparameter tuning as a Gymnasium environment. Importing this registers the ids."""

import gymnasium

from cgrl_env.tasks import TASKS

for _name in TASKS:
    gymnasium.register(f"cgrl/{_name}-v0", "cgrl_env.env:TuningEnv", kwargs={"task": _name})
    gymnasium.register(f"cgrl/{_name}-v1", "cgrl_env.env:BeliefEnv", kwargs={"task": _name})
