"""The learned stopping policy as an Optuna pruner."""

from cgrl.running.study.pruner import StudyPruner


class CGRLPruner(StudyPruner):
    """For `optuna.create_study(pruner=...)`, with any sampler. It reads only the reported curves,
    and needs neither the budget nor the last step.

    Args:
        policy: a file that `train.py --env stopping` wrote. By default, the shipped policy.
    """
