"""What was understood of the sources, for the user to check before training."""

from collections.abc import Sequence
from typing import Any

from cgrl.records.past_study import PastStudy, Skipped
from cgrl_env.space import Choice, Int, Parameter, Range, Space
from cgrl_env.space.rules import clauses, wanted_values
from cgrl_env.urls import hide_passwords


def summarise(studies: Sequence[PastStudy], skipped: Sequence[Skipped], space: Space) -> str:
    used = sum(len(study.scores) for study in studies)
    left_out = sum(study.left_out.total() for study in studies)
    lines = [f"Studies: {len(studies):,}. Trials used: {used:,}. Left out: {left_out:,}."]
    for study, previous in zip(studies, [None, *studies], strict=False):
        lines.append(f"  {study.name}: {_study(study)}")
        if study.notes and not (previous and previous.notes is study.notes):  # once for a table
            lines.append(f"    {'; '.join(study.notes)}")
    lines += [f"  {name}: not used, since {reason}" for name, reason in skipped if reason]
    if any(len(study.stopped) for study in studies):
        lines.append("The scores of stopped trials are left out, but each marks a poor region.")
    lines.append(f"Parameters: {len(space)}.")
    for name, parameter in space.parameters.items():
        having = sum(name in study.params for study in studies)
        share = f"; in {having} of the studies" if having < len(studies) else ""
        lines.append(f"  {name}: {_domain(parameter)}{_condition(parameter, space)}{share}")
    if unused := sorted({name for study in studies for name in study.params} - set(space.names)):
        lines.append(f"Not used, as constant or not in the given space: {', '.join(unused)}.")
    return hide_passwords("\n".join(lines))


def _study(study: PastStudy) -> str:
    return (
        f"{len(study.scores):,} trials, {study.direction} {study.score_name} "
        f"(from {study.scores.min():.4g} to {study.scores.max():.4g}){study.left_out_note}"
    )


def _domain(parameter: Parameter) -> str:
    if isinstance(parameter, Choice):
        return "one of " + ", ".join(map(repr, parameter.labels))
    kind = "whole numbers " if isinstance(parameter, Int) else ""
    scale = "log" if parameter.log else "linear"
    return f"{kind}from {parameter.low:.4g} to {parameter.high:.4g}, {scale} scale"


def _condition(parameter: Parameter, space: Space) -> str:
    def shown(value: Any) -> str:
        return f"{value.low:.4g} to {value.high:.4g}" if isinstance(value, Range) else repr(value)

    alternatives = [
        " and ".join(
            f"{name} is {' or '.join(map(shown, wanted_values(space.parameters[name], test)))}"
            for name, test in clause.items()
        )
        for clause in clauses(parameter.when)
    ]
    return f"; when {', or when '.join(alternatives)}" if alternatives else ""
