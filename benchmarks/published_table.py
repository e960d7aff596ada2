"""The eight numeric YAHPO tasks on which github.com/mlr-org/mbo_config scores tuners.

    python evaluate.py --suite benchmarks/published_table.py:SUITE --methods cold tpe

Its score is 1 - regret / 100 here. These instances are for reporting only.
"""

from dataclasses import replace
from typing import NamedTuple

from cgrl.benchmark.suites import Instance
from cgrl_env.space import Config, Space
from cgrl_env.space.rules import clauses
from cgrl_env.tasks import Scale, Task, make_task


class Entry(NamedTuple):
    budget: int
    best_of_a_million: float
    random: float
    """The loss that scores 0."""


TABLE = {
    ("lcbench", "167168"): Entry(125, 0.1130422, 0.1835),
    ("lcbench", "189873"): Entry(125, 0.0459834, 0.1676604),
    ("lcbench", "189906"): Entry(125, 0.0533824, 0.1140895),
    ("rbv2_rpart", "14"): Entry(100, 0.1991382, 0.230899),
    ("rbv2_rpart", "40499"): Entry(100, 0.1142181, 0.1301014),
    ("rbv2_xgboost", "12"): Entry(146, 0.013513, 0.019227),
    ("rbv2_xgboost", "1501"): Entry(146, 0.0444984, 0.0667994),
    ("rbv2_xgboost", "40499"): Entry(146, 0.0040031, 0.0092071),
}
MLR3MBO = {25: 0.52, 50: 0.985, None: 1.15}
"""The best tuner's mean score at each budget. None stands for each task's own."""
_FIXED = {"booster": "gbtree", "num.impute.selected.cpo": "impute.mean"}


class Numeric(Task):
    """A YAHPO scenario with its choices fixed."""

    options = ("scenario",)

    def __init__(self, scenario: str) -> None:
        self.variant, self._task = scenario, make_task(f"yahpo-{scenario}")
        self.splits = {"test": [name for own, name in TABLE if own == scenario]}
        parameters = self._task.space.parameters
        self._fixed = {name: value for name, value in _FIXED.items() if name in parameters}
        self.space = Space(
            {
                name: replace(parameter, when=None)
                for name, parameter in parameters.items()
                if name not in _FIXED
                and any(
                    all(_FIXED[parent] in values for parent, values in clause.items())
                    for clause in clauses(parameter.when) or [{}]
                )
            }
        )

    def loss(self, instance: str, config: Config) -> float:
        return self._task.loss(instance, config | self._fixed)

    def scale(self, instance: str) -> Scale:
        entry = TABLE[self.variant, instance]
        return Scale(entry.best_of_a_million, entry.random)


SUITE = [Instance(f"{__file__}:Numeric", name, {"scenario": scenario}) for scenario, name in TABLE]
