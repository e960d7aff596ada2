"""The search as an Optuna sampler."""

from cgrl.running.study.sampler import StudySampler


class CGRLSampler(StudySampler):
    """For `optuna.create_study(sampler=...)`. It needs neither the space nor the budget.

    Args:
        seed: makes a study with one worker repeatable.
        policy: as for `cgrl.Optimizer`.
        budget: how many trials are planned, if that is known.
        space: the study's space, if that is known. By default it is learned from the trials.
        cost_budget: how many seconds the trials may take in all. Cheap ones then come first.
        noisy: whether to repeat promising configurations.
        settings: `preset`, and any field of `SearchSettings`.
    """
