"""Examples as tokens: cropped around the pair, with both entities marked."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from cgrl_env.jit import Ints
from cgrl_env.tasks.lora.corpus import Entity, Example

READOUTS = ("head", "tail", "end")
"""Where a relation is read: at each entity, and at the last token, which sees all the others."""
_BRACKETS = (("[", "]"), ("{", "}"))


class Encoded(NamedTuple):
    tokens: list[int]
    spans: list[tuple[int, int]]
    """The tokens of each readout, with the end excluded."""


def encode(examples: Sequence[Example], tokenizer: Any, context: int) -> list[Encoded]:
    """Marks go in as tokens, so no character of the text can be taken for one."""

    @lru_cache(1)  # the relations of one text come in a row
    def tokenise(text: str) -> tuple[Ints, Ints]:
        found = tokenizer(
            text,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        return np.array(found.input_ids, int), np.reshape(found.offset_mapping, (-1, 2))

    mark = cache(lambda text: tokenizer.encode(text, add_special_tokens=False))
    framed = tokenizer("a", return_special_tokens_mask=True)
    plain = np.flatnonzero(np.logical_not(framed.special_tokens_mask))
    prefix, suffix = framed.input_ids[: plain[0]], framed.input_ids[plain[-1] + 1 :]

    def one(example: Example) -> Encoded:
        ids, offsets = tokenise(example.text)
        pair = example.head, example.tail
        covered = [_covering(offsets, entity) for entity in pair]
        kept = np.union1d(*(np.arange(start - context, end + context) for start, end in covered))
        # Each piece sorts by its place, and at one place: closing marks, opening marks, the token.
        pieces = [((at, 2), [ids[at]], -1) for at in kept[(kept >= 0) & (kept < len(ids))]]
        for role, (entity, (start, end)) in enumerate(zip(pair, covered, strict=True)):
            left, right = _BRACKETS[role]
            pieces.append(((start, 1), mark(left + entity.type.lower()), role))
            pieces.append((max((end, 0), (start, 1)), mark(right), role))
        tokens, spans = list(prefix), dict[int, tuple[int, int]]()
        for _, piece, role in sorted(pieces, key=lambda piece: piece[0]):
            spans[role] = spans.get(role, [len(tokens)])[0], len(tokens) + len(piece)
            tokens += piece
        tokens += suffix
        return Encoded(tokens, [spans[0], spans[1], (len(tokens) - 1, len(tokens))])

    return [one(example) for example in examples]


def _covering(offsets: Ints, entity: Entity) -> tuple[int, int]:
    """The tokens that hold any of the entity's characters."""
    start = int(offsets[:, 1].searchsorted(entity.start, "right"))
    return start, max(start, int(offsets[:, 0].searchsorted(entity.end, "left")))
