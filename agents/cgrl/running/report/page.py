"""The report: one HTML page that needs no other file, and runs no script."""

from itertools import combinations, compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np
from optuna.trial import FrozenTrial, TrialState

from cgrl.running.report import charts
from cgrl.running.report.wording import advice, headline, shown
from cgrl.running.study.log import ERROR, reading_of
from cgrl_env.errors import InputError
from cgrl_env.files import replacing
from cgrl_env.search.importance import effect

if TYPE_CHECKING:
    from cgrl.running.result import Result

MAX_EFFECTS = 24
MAX_ROWS = 50
MAX_CHARTED_OBJECTIVES = 4


class Table(NamedTuple):
    header: list[str]
    rows: list[list[Any]]
    total: int


class _Page:
    """What the template shows. The arrays have a row for each trial with finite values."""

    def __init__(self, result: Result) -> None:
        self.result, self.names = result, result.standings.names
        self.headline, self.advice = headline(result), advice(result)
        self._space, self._signs = result.standings.space, result.goal.signs
        self._charted = range(min(len(self.names), MAX_CHARTED_OBJECTIVES))
        has_values = [reading_of(trial).is_finite for trial in result.trials]
        done = sorted(compress(result.trials, has_values), key=lambda trial: trial.number)
        self._failed = [
            trial
            for trial, is_finite in zip(result.trials, has_values, strict=True)
            if not is_finite and trial.state != TrialState.PRUNED
        ]
        self._trial_numbers = np.array([trial.number for trial in done])
        self._values = np.reshape([trial.values for trial in done], (-1, len(self.names)))
        self._feasible = np.array([max(t.constraints.values(), default=0) <= 0 for t in done], bool)
        numbers = [self._space.config_numbers(trial.params) for trial in done]
        self._numbers = np.reshape(numbers, (-1, len(self._space)))

    def counts(self) -> dict[str, int]:
        counts = {
            "finished": len(self._values),
            "stopped early": len(self.result.trials) - len(self._values) - len(self._failed),
            "failed": len(self._failed),
        }
        return {state: count for state, count in counts.items() if count}

    def breaking_limits(self) -> int:
        return int((~self._feasible).sum())

    def progress(self) -> list[tuple[str, str]]:
        numbers, feasible = self._trial_numbers, self._feasible
        return [
            (name, charts.progress(numbers, self._values[:, i], feasible, self._signs[i], name))
            for i, name in zip(self._charted, self.names, strict=False)
            if len(numbers)
        ]

    def effects(self) -> list[tuple[str, str]]:
        """Of the parameters that mattered most."""
        space, drawn = self._space, []
        varied = [
            name for name in self.result.importances if space.parameters[name].axis.levels != 1
        ]
        for name in varied[: MAX_EFFECTS // len(self._charted)]:
            column = space.names.index(name)
            rows = ~np.isnan(self._numbers[:, column])
            for index in self._charted:
                if (surface := self.result.surfaces[index]) and rows.any():
                    chart = charts.effect(
                        (name, self.names[index]),
                        space.parameters[name],
                        self._numbers[rows, column],
                        self._values[rows, index],
                        effect(surface, column),
                        self._signs[index],
                    )
                    drawn.append((f"{self.names[index]} by {name}", chart))
        return drawn

    def front_charts(self) -> list[tuple[str, str]]:
        best = np.array([[item.metrics[n] for n in self.names] for item in self.result.front])
        drawn = []
        for pair in map(list, combinations(self._charted, 2)):
            names = [self.names[index] for index in pair]
            chart = charts.front(names, self._values[:, pair], self._feasible, best[:, pair])
            drawn.append((" against ".join(names), chart))
        return drawn

    def front(self) -> Table:
        """A long front is sampled evenly, from one end to the other."""
        front, names = self.result.front, list(self.result.importances)[:MAX_ROWS]
        rows = np.linspace(0, len(front) - 1, min(len(front), MAX_ROWS)).round().astype(int)
        cells = [
            [
                *(front[row].metrics[n] for n in self.names),
                *(front[row].config.get(n, "") for n in names),
            ]
            for row in rows
        ]
        return Table([*self.names, *names], cells, len(front))

    def failures(self) -> Table:
        rows = [
            [trial.number, _reason(trial), _settings(trial)] for trial in self._failed[-MAX_ROWS:]
        ]
        return Table([], rows, len(self._failed))


def write_report(result: Result, path: Path) -> None:
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report would replace {path}. Give it a name that ends in .html.")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["shown"] = shown
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    text = template.render(page=_Page(result), result=result, most=MAX_ROWS)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(text.encode())


def _reason(trial: FrozenTrial) -> str:
    return trial.user_attrs.get(ERROR, "It gave no finite value.")


def _settings(trial: FrozenTrial) -> str:
    return ", ".join(f"{name} = {shown(value)}" for name, value in trial.params.items())
