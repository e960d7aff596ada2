"""What a finished LoRA search leaves behind."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgrl_env.errors import InputError
from cgrl_env.files import read_json, replacing, write_csv, write_json
from cgrl_env.tasks.lora.scores import Scores
from cgrl_env.tasks.lora.trials import LoraTrial, best_trial
from cgrl_env.tasks.task import Importances

if TYPE_CHECKING:
    from cgrl_env.tasks.lora.task import LoraTask

_FORMAT = "lora-result", 1
_FIGURES = Scores._fields[:-1]


def save_result(task: LoraTask, folder: Path, importances: Importances) -> dict[str, Any]:
    """Write the best adapter and the search's tables, and return the content of result.json."""
    import pandas as pd

    from cgrl_env.tasks.lora.classifier import RelationClassifier
    from cgrl_env.tasks.lora.picture import draw_search

    trials = task.trials.all()
    best = best_trial(trials)
    if best is None or best.scores is None:
        last = f" The last one ended with {trials[-1].error}." if trials else ""
        raise InputError(f"None of the {len(trials)} trials gave a fully trained adapter.{last}")
    # The saved files are what is scored, so the figures are those that their users will get.
    tuner = task.fine_tuner
    test = tuner.scores(RelationClassifier.load(task.trials.adapter(best), tuner.backbone), "test")
    whole = [(t.config, t.composite_f1) for t in trials if t.scores and t.share == 1]
    result = {
        "config": best.config,
        "validation": best.scores._asdict(),
        "test": test._asdict(),
        "importance": importances(task.space, whole),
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
    with replacing(folder / "search.png") as file:
        draw_search(trials, result["importance"]).savefig(file, format="png", dpi=150)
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


def _row(trial: LoraTrial) -> dict[str, Any]:
    return {
        **{name: getattr(trial.scores, name, None) for name in _FIGURES},
        "fidelity": trial.share,
        "seconds": trial.seconds,
        "error": trial.error,
        **{f"params_{name}": value for name, value in trial.config.items()},
    }
