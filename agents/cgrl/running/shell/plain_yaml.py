"""Reading YAML as people mean it: `1e-5` is a number, and `no`, `007` and `12:30` are text."""

import logging
import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from cgrl.running.encodings import UNICODE, likeliest_encoding
from cgrl_env.errors import InputError

MAX_BYTES = 2**20

_WHOLE = r"(0|[1-9][0-9]*(_[0-9]+)*)"
# PyYAML follows YAML 1.1. These are the rules of 1.2, except that leading zeros make text.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": rf"[-+]?{_WHOLE}",
    "float": rf"[-+]?(({_WHOLE}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|\.inf)",
    "merge": "<<",
}
_LAYOUT = re.compile(r"(?:^|(?<=[:,-]))[ \xa0]+", re.MULTILINE)

_logger = logging.getLogger("cgrl")


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}

    def compose_mapping_node(self, anchor: Any) -> Any:
        """A key is always a name, and PyYAML would silently keep only the last of two."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"{key.value!r} is there twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = self.DEFAULT_SCALAR_TAG
        return node


for _kind, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"({_pattern})$"), None)


def parse_yaml(text: str, source: object) -> Any:
    """`source` names the text in an error."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, [error.context, error.problem]))
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if r"'\t'" in problem else ""
        raise InputError(f"{source}{line}: {problem}.{hint}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{source} isn't YAML: {str(error).splitlines()[0]}.") from None


def read_yaml(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the {MAX_BYTES // 2**20} MB that a YAML file may have.")
    if (encoding := likeliest_encoding(content)) is None:
        raise InputError(f"{path} isn't text in a usual encoding. Save it as UTF-8.")
    if encoding not in (*UNICODE, "utf_16"):
        _logger.warning("%s isn't UTF-8, and is read as %s.", path, encoding)
    # Text that was copied from a web page has no-break spaces where YAML needs plain ones.
    text = _LAYOUT.sub(lambda match: " " * len(match[0]), content.decode(encoding))
    # JSON is YAML, but for the tabs that may indent it.
    return parse_yaml(text.replace("\t", " ") if path.suffix == ".json" else text, path)
