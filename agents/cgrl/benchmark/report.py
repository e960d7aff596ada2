"""Writing a comparison's report: to the terminal, and as files."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
import rich.box
import rich.console
import rich.table
from matplotlib.figure import Figure

from cgrl.benchmark.comparison import Outcome
from cgrl.benchmark.plots import fronts, rank_diagram, regret_by_seconds, regret_curves
from cgrl.benchmark.tables import Table
from cgrl_env.files import replacing, write_csv
from cgrl_env.tasks.yahpo.data import catalog


def describe(title: str, outcome: Outcome) -> str:
    comparison = outcome.comparison
    budget = f"{outcome.steps[-1]:g} {outcome.unit}"
    text = f"{title}: {len(comparison.suite)} instances, {budget}, {comparison.seeds} seeds."
    unreleased = {
        scenario
        for instance in comparison.suite
        if (scenario := instance.env.removeprefix("yahpo-")) in catalog()
        and not instance.task.fingerprint.startswith(catalog()[scenario]["hashes"]["model.onnx"])
    }
    if unreleased:
        text += f" The models of {' and '.join(sorted(unreleased))} aren't YAHPO's released ones."
    return text


def print_report(description: str, tables: Sequence[Table]) -> None:
    console = rich.console.Console(markup=False, emoji=False, highlight=False)
    console.print(description)
    for title, note, header, rows in tables:
        table = rich.table.Table(*header, box=rich.box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column in table.columns[1:]:
            column.justify = "right"
        for row in rows:
            table.add_row(*row)
        console.print(f"\n{title}", style="bold")
        # A wide table runs past the edge, where squeezing it would cut its numbers.
        table.width = console.measure(table, options=console.options.update_width(10_000)).maximum
        console.print(table, crop=False, width=table.width)
        console.print(note, style="dim")


def write_report(
    description: str, tables: Sequence[Table], outcome: Outcome, folder: Path
) -> list[str]:
    """Returns the names of the files."""
    figures = {"regret.png": (f"Mean regret by {outcome.unit}", regret_curves(outcome))}
    if timed := outcome.by_seconds():
        figures["cost.png"] = "Mean regret by CPU seconds", regret_by_seconds(outcome, *timed)
    if outcome.yardsticks:
        figures["fronts.png"] = "The fronts of the first seed", fronts(outcome)
    images = {}
    for name, (title, figure) in figures.items():
        images[title] = _png(figure)
        with replacing(folder / name) as file:
            file.write(images[title])
    if len(outcome.names) > 1:
        images["Critical-difference diagram of mean ranks"] = _png(rank_diagram(outcome))
    template = Path(__file__).with_name("report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        description=description,
        tables=tables,
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
    )
    with replacing(folder / "report.html") as file:
        file.write(page.encode())
    write_csv(outcome.evaluations(), folder / "evaluations.csv")
    return ["report.html", *figures, "evaluations.csv"]


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=150)
    return content.getvalue()
