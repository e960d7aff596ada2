"""Spreading a column of dicts, as the API of Weights & Biases gives them, over several columns."""

import ast
from collections.abc import Iterator

import pandas as pd

from cgrl_env.errors import InputError
from cgrl_env.space.matching import name_key


def spread_dicts(sheet: pd.DataFrame) -> pd.DataFrame:
    """`config` and `summary` become `config.lr`, `summary.loss` and so on."""
    for heading in list(sheet):
        key = name_key(heading)
        if key in ("config", "summary") and sheet[heading].str.startswith("{").all():
            cells = sheet[heading].items()
            rows = [dict(_entries(key, _parse(row, text, heading))) for row, text in cells]
            columns = pd.DataFrame(rows, sheet.index, dtype=str).fillna("")
            sheet = sheet.drop(columns=heading).assign(**columns)
    return sheet


def _parse(row: object, text: str, heading: str) -> ast.expr:
    """Only its syntax is read, so `nan` and JSON's `true` are as good as any literal."""
    try:
        return ast.parse(text, mode="eval").body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise InputError(f"row {row} has no complete dict under {heading!r}.") from None


def _entries(name: str, node: ast.expr) -> Iterator[tuple[str, str]]:
    if not isinstance(node, ast.Dict):
        yield name, _text(node)
        return
    for key, value in zip(node.keys, node.values, strict=True):
        if key and not _text(key).startswith("_"):  # the tracker's own
            yield from _entries(f"{name}.{_text(key)}", value)


def _text(node: ast.expr) -> str:
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)
