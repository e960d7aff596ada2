"""Telling which tool wrote a table, from the shape of its header."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from cgrl_env.space.matching import name_key

_NOTHING = "(?!)"


@dataclass(frozen=True)
class Layout:
    """Each pattern is for a heading in lower case, with underscores for its spaces."""

    tool: str
    signature: tuple[str, ...] = ()
    """Each of these matches a column of every such export."""
    mark: str = _NOTHING
    """What the headings of parameters start with."""
    score: str = _NOTHING
    """The columns that the tool itself calls a score."""
    metric: str = _NOTHING
    """The columns that may be the score, of those that aren't bookkeeping."""
    own: str = _NOTHING
    """Its bookkeeping, beyond what any table has."""
    order: str = ""
    """The column that numbers a tuner's trials."""
    blank_is_none: bool = False
    """Whether every finished trial has all its parameters, so that no blank is an accident."""

    @property
    def is_tracker(self) -> bool:
        """Whether it has settings and then logged metrics, with nothing to tell them apart."""
        return self.mark == _NOTHING

    def marked(self, headings: Iterable[str]) -> dict[str, str]:
        """Each marked parameter's name, by its column."""
        marks = {
            heading: re.match(f"(?:{self.mark})(?=.)", heading.replace(" ", "_"), re.IGNORECASE)
            for heading in headings
        }
        return {heading: heading[mark.end() :] for heading, mark in marks.items() if mark}


_RAY_OWN = (
    r"done|pid|node_ip|logdir|experiment_tag|time_(this_iter_s|total_s|since_restore)"
    r"|training_iteration|(iterations|timesteps)_since_restore|(timesteps|episodes)_total"
    r"|checkpoint_dir_name|should_checkpoint|warmup_time"
)
_OPTUNA_SCORE = r"values?(_.+)?|objective_\d+"
SKLEARN = Layout(
    "scikit-learn",
    ("param_.+", "(mean|rank|split0)_test_.+"),
    "param_",
    score="mean_test_.+",
    blank_is_none=True,
)
PLAIN = Layout("", mark="params?_", score=f"{_OPTUNA_SCORE}|mean_test_.+", own=_RAY_OWN)
_EXPORTS = (
    SKLEARN,
    Layout(
        "Optuna",
        ("params?_.+", "number|datetime_start", "state|datetime_complete", _OPTUNA_SCORE),
        "params?_",
        score=_OPTUNA_SCORE,
        order="number",
        blank_is_none=True,
    ),
    Layout("Ray Tune", ("config/.+",), "config/", metric=".+", own=_RAY_OWN, blank_is_none=True),
    Layout("MLflow", (r"params\..+",), r"params\.", metric=r"metrics\..+"),
    Layout("Weights & Biases", (r"config\..+",), r"config\.", metric=r"(?!summary\._).+"),
    Layout(
        "MLflow",
        ("run_id", "start_time|source_type|source_name", "status|source_type"),
        own=r"source_(type|name)|mlflow\..+|models|version",
    ),
    Layout(
        "Weights & Biases",
        ("name", "created|runtime|_wandb|sweep", "state|_wandb|sweep|_step"),
        own=r"group|job_type|gpu_(count|type)|github|commit|updated|agent|_.+",
    ),
)


def find_layout(headings: Iterable[str]) -> Layout:
    keys = list(map(name_key, headings))
    for layout in _EXPORTS:
        if all(any(re.fullmatch(part, key) for key in keys) for part in layout.signature):
            return layout
    return PLAIN
