"""Finding the header and the cells of a CSV file, however a spreadsheet saved it."""

import csv
import io
import unicodedata
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from cgrl_env.errors import InputError

MAX_BYTES = 2**30
_SEPARATORS = ",;\t|"
_ROWS_TO_LOOK_AT = 60


def read_sheet(path: Path) -> pd.DataFrame:
    """Cells as stripped text, under their headings. The index is the row's number in the file."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES // 2**20:,} MB.")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError('it isn\'t text in UTF-8. From a spreadsheet, save it as "CSV UTF-8".')
    text = unicodedata.normalize("NFKC", text)  # fixed spaces, wide digits, loose accents
    _, separator, above, width = max(_layout(text, separator) for separator in _SEPARATORS)
    if width < 2:
        raise InputError("it has no header with two or more columns.")
    try:
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            skiprows=above,
            names=range(width + 1),  # rows often end with a separator that the header lacks
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise InputError(f"it isn't a table: {str(error).rpartition(': ')[2].strip()}.") from None
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells.index += above + 1
    if len(overlong := cells.index[cells[width] != ""]):
        raise InputError(f"row {overlong[0]} has more cells than the header.")
    header, body = cells.iloc[0], cells.iloc[1:]
    body = body[(body != "").any(axis=1) & (body != header).any(axis=1)]
    body = body.set_axis(header, axis=1).loc[:, (header != "").to_numpy()]
    if body.empty:
        raise InputError("it has no rows below its header.")
    if twice := [name for name, count in Counter(body.columns).items() if count > 1]:
        raise InputError(f"it has two columns named {twice[0]!r}.")
    return body


def _layout(text: str, separator: str) -> tuple[Any, str, int, int]:
    """How well `separator` fits, itself, the number of rows above the header, and its width.

    The header is the first row with nearly as many words as any other has filled cells.
    """
    reader = csv.reader(io.StringIO(text[: 2**22]), delimiter=separator, skipinitialspace=True)
    try:
        rows = list(islice(reader, _ROWS_TO_LOOK_AT))
    except csv.Error:
        rows = []
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    words = [sum(any(map(str.isalpha, cell)) for cell in row) for row in rows]
    for above, row in enumerate(rows):
        if words[above] >= max(2, 0.6 * max(filled)) and words[above] == max(words):
            alike = sum(len(below) - len(row) in (0, 1) for below in rows[above + 1 :])
            return (alike > 0, words[above], alike), separator, above, len(row)
    return (False, 0, 0), separator, 0, 0
