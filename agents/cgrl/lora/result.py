"""What a finished LoRA search leaves behind."""

import os
import shutil
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgrl_env.errors import InputError, require_extra
from cgrl_env.files import as_path, read_json, write_csv, write_json
from cgrl_env.space import Space
from cgrl_env.tasks.lora.scores import Scores
from cgrl_env.tasks.lora.task import LoraTask
from cgrl_env.tasks.lora.trials import LoraTrial, best_trial

if TYPE_CHECKING:
    from cgrl_env.tasks.lora.classifier import RelationClassifier

_FORMAT = "lora-result", 1
_FIGURES = Scores._fields[:-1]
_ENOUGH_FOR_IMPORTANCE = 5


def write_result(task: LoraTask, folder: str | os.PathLike[str]) -> dict[str, Any]:
    """Score the best trial's adapter on the test split, and write the search's result.

    `folder` gets adapter/, result.json, classes.csv, trials.csv and search.png. The content of
    result.json is returned.
    """
    import pandas as pd

    from cgrl.lora.picture import draw_search
    from cgrl_env.tasks.lora.classifier import RelationClassifier

    folder, trials = as_path(folder), task.trials.all()
    best = best_trial(trials)
    if best is None or best.scores is None:
        last = f" The last one ended with {trials[-1].error}." if trials else ""
        raise InputError(f"None of the {len(trials)} trials gave a fully trained adapter.{last}")
    # The saved files are what is scored, so the figures are those that their users will get.
    tuner = task.fine_tuner
    test = tuner.scores(RelationClassifier.load(task.trials.adapter(best), tuner.backbone), "test")
    result = {
        "config": best.config,
        "validation": best.scores._asdict(),
        "test": test._asdict(),
        "importance": _importance(task.space, trials),
    }
    shutil.copytree(task.trials.adapter(best), folder / "adapter", dirs_exist_ok=True)
    classes = [
        {
            "label": label,
            "tail": label in task.corpus.tail_labels,
            "validation_f1": best.scores.f1_by_class.get(label),
            "test_f1": test.f1_by_class.get(label),
        }
        for label in task.corpus.labels
    ]
    write_csv(pd.DataFrame(classes), folder / "classes.csv")
    write_csv(pd.DataFrame(map(_row, trials)), folder / "trials.csv")
    draw_search(trials, result["importance"]).savefig(folder / "search.png", dpi=150)
    write_json(folder / "result.json", *_FORMAT, result)
    return result


def read_result(folder: Path) -> dict[str, Any]:
    return read_json(folder / "result.json", *_FORMAT)


def describe_result(result: dict[str, Any]) -> str:
    lines = [
        f"{split.capitalize()}: " + ", ".join(f"{n} {result[split][n]:.3f}" for n in _FIGURES)
        for split in ("validation", "test")
    ]
    if shares := list(result["importance"].items())[:3]:
        lines.append("What mattered most: " + ", ".join(f"{n} {s:.0%}" for n, s in shares))
    return "\n".join(lines)


def load_classifier(folder: str | os.PathLike[str]) -> RelationClassifier:
    """A saved adapter on its base model. Its `predict` takes a list of `Example`s."""
    require_extra("lora", "Loading an adapter", "transformers", "peft")
    from cgrl_env.tasks.lora.classifier import RelationClassifier

    return RelationClassifier.load(folder)


def _row(trial: LoraTrial) -> dict[str, Any]:
    return {
        **{name: getattr(trial.scores, name, None) for name in _FIGURES},
        "fidelity": trial.share,
        "seconds": trial.seconds,
        "error": trial.error,
        **{f"params_{name}": value for name, value in trial.config.items()},
    }


def _importance(space: Space, trials: list[LoraTrial]) -> dict[str, float]:
    """Each setting's share of the variance, by fANOVA. Empty if the trials can't tell."""
    import optuna

    from cgrl.integrations.optuna.distributions import to_distribution
    from cgrl.integrations.optuna.storage import quiet_optuna

    distributions = {name: to_distribution(p) for name, p in space.parameters.items()}
    whole = [
        optuna.create_trial(params=t.config, distributions=distributions, value=t.composite_f1)
        for t in trials
        if t.scores and t.share == 1 and abs(space.encode(t.config) - 0.5).max() <= 0.5 + 1e-12
    ]
    if len({trial.value for trial in whole}) < _ENOUGH_FOR_IMPORTANCE:
        return {}
    with quiet_optuna(), warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(direction="maximize")
        study.add_trials(whole)
        # The default evaluator looks at the best tenth, which here is a trial or two.
        evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(share) for name, share in shares.items()}
