"""The search as an Optuna sampler, and `minimize` on top of it."""
