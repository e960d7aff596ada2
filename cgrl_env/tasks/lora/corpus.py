"""Reading and checking relation-extraction files in CHisIEC's format."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cgrl_env.errors import InputError
from cgrl_env.files import as_path
from cgrl_env.tasks.downloads import cache_folder, download

SOURCE = (
    "https://raw.githubusercontent.com/tangxuemei1995/CHisIEC/"
    "646a771064f3cfb3507b419949ba45faf3c63bdb/data/re"
)
RELEASED = {
    "coling_train.json": "8ca648ee883cab6b2508a7da8eb1025d08fb11acda75f7450c740652f3753d99",
    "coling_train_dev.json": "e6d91328fd4b231fcc24d35fa2c40ed13b86ad3866b0218ce16cd66c05ec86b5",
    "coling_test.json": "6e8dfdd7edda305c03d80a0cba51262b2d2a6d752181d2ffb12105eb6be7257b",
}
_FILE_NAMES = {
    "train": ("train.json", "coling_train.json"),
    "validation": ("validation.json", "coling_train_dev.json"),
    "test": ("test.json", "coling_test.json"),
    "types": ("types.json", "coling_types.json"),
}
MAX_BYTES = 512 * 2**20
TAIL_SHARE = 0.05


class Entity(NamedTuple):
    type: str
    start: int
    end: int
    """Offsets in characters, with the end excluded."""


class Example(NamedTuple):
    text: str
    head: Entity
    tail: Entity
    label: str = ""


@dataclass(frozen=True)
class Corpus:
    train: list[Example]
    validation: list[Example]
    test: list[Example]
    labels: list[str]
    """The commonest in training first."""
    tail_labels: list[str]
    """Each is under 5% of the training relations."""
    digest: str


def load_corpus(folder: str | os.PathLike[str] | None = None) -> Corpus:
    """From `folder`, or else from `CHISIEC_DATA`, or else from a download."""
    root = as_path(folder or os.environ.get("CHISIEC_DATA") or _download())
    paths = {}
    for split, names in _FILE_NAMES.items():
        if found := [root / name for name in names if (root / name).is_file()]:
            paths[split] = found[0]
        elif split != "types":
            raise InputError(
                f"{root} has neither {' nor '.join(names)}. Set CHISIEC_DATA, or the option "
                "data, to a folder with the three splits."
            )
    train = read_examples(paths["train"], _declared(paths["types"]) if "types" in paths else None)
    counts = Counter(example.label for example in train)
    if len(counts) < 2:
        raise InputError(f"{paths['train']} needs at least two kinds of relation.")
    validation, test = (read_examples(paths[split], counts) for split in ("validation", "test"))
    labels = [label for label, _ in counts.most_common()]
    tail = [label for label in labels if counts[label] < TAIL_SHARE * len(train)]
    digest = hashlib.sha256()
    for example in (*train, *validation, *test):
        digest.update(ascii(example).encode())
    return Corpus(train, validation, test, labels, tail, digest.hexdigest()[:16])


def read_examples(path: Path, labels: Collection[str] | None = None) -> list[Example]:
    """One example for each relation. With `labels`, any other label is an error."""
    records = _read_json(path)
    if not isinstance(records, list):
        raise InputError(f"{path} must hold a list of records.")
    examples: list[Example] = []
    for position, record in enumerate(records):
        try:
            examples += _examples(record, labels)
        except InputError as error:
            raise InputError(f"{path}, record {position} (from 0): {error}.") from None
    if not examples:
        raise InputError(f"{path} has no relations.")
    return examples


def _examples(record: Any, labels: Collection[str] | None) -> Iterator[Example]:
    text, entities = _field(record, "tokens", str, "it"), []
    for index, entry in enumerate(_field(record, "entities", list, "it")):
        get = partial(_field, entry, owner=f"entity {index}")
        entity = Entity(get("type", str), get("start", int), get("end", int))
        if not 0 <= entity.start < entity.end <= len(text):
            raise InputError(
                f"entity {index} runs from {entity.start} to {entity.end}, which is no span of "
                f"the text's {len(text)} characters"
            )
        entities.append(entity)
    for index, entry in enumerate(_field(record, "relations", list, "it")):
        get = partial(_field, entry, owner=f"relation {index}")
        label, head, tail = get("type", str), get("head", int), get("tail", int)
        for end in (head, tail):
            if not 0 <= end < len(entities):
                raise InputError(
                    f"relation {index} names entity {end}, and there are only {len(entities)}"
                )
        if labels is not None and label not in labels:
            raise InputError(f"relation {index} has the unknown label {label!r}")
        yield Example(text, entities[head], entities[tail], label)


def _field(entry: Any, name: str, kind: type, owner: str) -> Any:
    value = entry.get(name) if isinstance(entry, dict) else None
    value = int(value) if type(value) is float and value.is_integer() else value
    if type(value) is not kind:
        wanted = {str: "a string", int: "a whole number", list: "a list"}[kind]
        raise InputError(f"{owner} needs {wanted} as {name!r}, not {value!r:.60}")
    return value


def _declared(path: Path) -> Collection[str]:
    types = _read_json(path)
    if not (isinstance(types, dict) and isinstance(types.get("relations"), dict | list)):
        raise InputError(f"{path} must name the labels under 'relations'.")
    return types["relations"]


def _read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 2**20} MB.")
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} isn't JSON in UTF-8: {error}.") from None


def _download() -> Path:
    folder = cache_folder("chisiec")
    for name, digest in RELEASED.items():
        url = f"{os.environ.get('CHISIEC_URL', SOURCE)}/{name}"
        try:
            download(url, folder / name, lambda data: hashlib.sha256(data).hexdigest(), digest)
        except OSError as error:
            raise InputError(
                f"CHisIEC's {name} isn't in {folder}, and {error}. Set CHISIEC_DATA to a copy of "
                "the folder data/re of github.com/tangxuemei1995/CHisIEC."
            ) from None
    return folder
