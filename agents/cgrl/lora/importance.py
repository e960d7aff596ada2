"""Which parameters mattered in a finished search."""

import warnings
from collections.abc import Sequence

from cgrl_env.space import Config, Space

_ENOUGH_VALUES = 5


def fanova(space: Space, trials: Sequence[tuple[Config, float]]) -> dict[str, float]:
    """Each setting's share of the variance, by fANOVA. Empty if the trials can't tell."""
    import optuna

    from cgrl.running.storage import quiet_optuna
    from cgrl.running.study.distributions import to_distribution

    distributions = {name: to_distribution(p) for name, p in space.parameters.items()}
    whole = [
        optuna.create_trial(params=config, distributions=distributions, value=value)
        for config, value in trials
        if abs(space.encode(config) - 0.5).max() <= 0.5 + 1e-12
    ]
    if len({trial.value for trial in whole}) < _ENOUGH_VALUES:
        return {}
    with quiet_optuna(), warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(direction="maximize")
        study.add_trials(whole)
        # The default evaluator looks at the best tenth, which here is a trial or two.
        evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(share) for name, share in shares.items()}
