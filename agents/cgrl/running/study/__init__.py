"""A search whose only state is an Optuna study, which workers can share and resume."""
