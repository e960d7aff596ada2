"""`NAME=VALUE` arguments."""

import ast
from collections.abc import Iterable
from typing import Any

from cgrl_env.errors import InputError


class _DictCalls(ast.NodeTransformer):
    """Rewrites `dict(a=1)`, which SB3's documentation uses, as `{"a": 1}`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        items = node.keywords
        if ast.unparse(node.func) != "dict" or node.args or not all(item.arg for item in items):
            return node
        return ast.Dict([ast.Constant(i.arg) for i in items], [self.visit(i.value) for i in items])


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Each value is a Python literal, a `dict(...)` of them, or else plain text. None is run."""
    values = {}
    for assignment in assignments or ():
        name, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"{assignment!r} should look like NAME=VALUE.")
        try:
            tree = ast.parse(
                {"true": "True", "false": "False"}.get(text, text.strip()), mode="eval"
            )
            values[name] = ast.literal_eval(_DictCalls().visit(tree))
        except ValueError, SyntaxError, TypeError:
            values[name] = text
    return values
