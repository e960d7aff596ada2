"""Our first trial on the `real` suite, beside each library's defaults and FLAML's zero-shot ones.

    python benchmarks/first_trial.py

Ours must lie in the user's space. The other two needn't, so their regret can fall below 0.
"""

from collections import defaultdict

import numpy as np
import optuna
from flaml.default import suggest_hyperparams

import cgrl
from cgrl.benchmark.suites import REAL, Instance
from cgrl.running.study.distributions import suggest_config
from cgrl_env.space import Config
from cgrl_env.tasks.real.datasets import load_data
from cgrl_env.tasks.real.models import MODELS, learning_curve
from cgrl_env.tasks.real.spaces import USER_SPACES
from cgrl_env.tasks.real.trained import MAX_ROWS

LEARNERS = {"lightgbm": "lgbm", "xgboost": "xgb_limitdepth", "random-forest": "rf"}
_OURS_TO_SET = ("n_jobs", "random_state", "verbose", "verbosity")


def zero_shot(model: str, instance: Instance) -> Config:
    data = load_data(instance.name, MAX_ROWS)
    kind = "classification" if data.classes else "regression"
    config = suggest_hyperparams(kind, *data.train, LEARNERS[model])[0]
    return {name: value for name, value in config.items() if name not in _OURS_TO_SET}


def main() -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    regrets: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for instance in REAL:
        written, task = USER_SPACES[instance.options["space"]], instance.task
        study = optuna.create_study(sampler=cgrl.CGRLSampler(0))
        configs = {
            "`Optimizer`": written.model_config(cgrl.Optimizer(task.space, seed=0).ask().config),
            "`CGRLSampler`": written.model_config(suggest_config(study.ask(), task.space)),
            "the library's defaults": {},
        }
        if written.model in LEARNERS:
            configs["FLAML's zero-shot"] = zero_shot(written.model, instance)
        for start, config in configs.items():
            data = load_data(instance.name, MAX_ROWS)
            [(loss, _)] = learning_curve(MODELS[written.model], config, data)
            regrets[start][written.model].append(min(task.scale(instance.name).regret(loss), 100))
    print(f"| first trial | {' | '.join(MODELS)} |\n" + "|---" * (1 + len(MODELS)) + "|")
    for start, found in regrets.items():
        cells = (f"{np.mean(found[model]):.0f}" if model in found else "" for model in MODELS)
        print(f"| {start} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
