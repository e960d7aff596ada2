"""`NAME=VALUE` arguments."""

import ast
from collections.abc import Iterable
from typing import Any

from cgrl_env.errors import InputError


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Each value is a Python literal or else plain text. None is ever run as code."""
    values = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"{assignment!r} should look like NAME=VALUE.")
        try:
            values[name] = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except ValueError, SyntaxError:
            values[name] = text
    return values
