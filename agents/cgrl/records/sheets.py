"""Finding the header and the cells of a CSV file or a workbook, however a spreadsheet saved it."""

import csv
import io
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from cgrl.running.encodings import UNICODE, likeliest_encoding
from cgrl_env.errors import InputError

MAX_BYTES = 2**30
_SEPARATORS = ",;\t|"
_ROWS_TO_LOOK_AT = 60
_TOTALS = r"((grand |sub)?totals?|sum|average|mean|median):?"


class NoRuns(InputError):
    """A sheet holds no table of runs. Another in its workbook may."""


@dataclass(frozen=True)
class Sheet:
    text: str
    title: str = ""
    encoding: str = ""
    """Named unless it is UTF-8."""

    def cells(self) -> pd.DataFrame:
        """As stripped text, under their headings. The index is the row's number in the file."""
        return _read_csv(self.text)


def read_sheets(path: Path, encoding: str | None) -> list[Sheet]:
    _require_small(path.stat().st_size)
    content = path.read_bytes()
    if content.startswith(b"PK\3\4"):
        return _read_workbook(content)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old or encrypted workbook. Save it as .xlsx, with no password.")
    if not (encoding := encoding or likeliest_encoding(content)):
        raise InputError("it isn't text in a usual encoding. Name its own with --encoding.")
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"--encoding {encoding} isn't known. One that is: cp1252.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"it isn't text in {encoding}. Name its encoding with --encoding.")
    return [Sheet(text, encoding="" if encoding in UNICODE else encoding)]


def _require_small(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it is over the limit of {MAX_BYTES // 2**20:,} MB.")


def _read_workbook(content: bytes) -> list[Sheet]:
    """Each visible sheet that has cells, as the CSV text that it would be saved as."""
    import openpyxl

    sheets = []
    try:
        _require_small(
            sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).filelist)
        )
        for sheet in openpyxl.load_workbook(io.BytesIO(content), data_only=True).worksheets:
            text = io.StringIO()
            csv.writer(text).writerows(map(_cell_text, row) for row in sheet.iter_rows())
            if sheet.sheet_state == "visible" and text.getvalue().strip('",\r\n'):
                sheets.append(Sheet(text.getvalue(), sheet.title))
    except InputError:
        raise
    except zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError:
        raise InputError("it is damaged, or isn't an .xlsx workbook.") from None
    return sheets or [Sheet("")]


def _cell_text(cell: Any) -> str:
    if type(cell.value) in (int, float) and "%" in cell.number_format:
        return f"{100 * cell.value:.15g}%"
    return "" if cell.value is None else str(cell.value)


def _read_csv(text: str) -> pd.DataFrame:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = unicodedata.normalize("NFKC", text)  # fixed spaces, wide digits, loose accents
    _, separator, above, width = max(_layout(text, separator) for separator in _SEPARATORS)
    if width < 2:
        raise NoRuns("it has no header with two or more columns.")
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
    body = _without_totals(body).set_axis(header, axis=1).loc[:, (header != "").to_numpy()]
    if body.empty:
        raise NoRuns("it has no rows below its header.")
    if twice := [name for name, count in Counter(body.columns).items() if count > 1]:
        raise InputError(f"it has two columns named {twice[0]!r}.")
    return body


def _without_totals(body: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet's closing lines, each named by a word that its column has nowhere else."""
    for row in reversed(body.index[1:]):
        cells = body.loc[row]
        first = (cells != "").idxmax()
        label, above = cells[first], body.loc[: row - 1]
        if not re.fullmatch(_TOTALS, label, re.IGNORECASE) or (above[first] == label).any():
            break
        # `mean` may be a choice too, but then its row has words wherever the others do.
        wordy = above.head(_ROWS_TO_LOOK_AT).map(lambda cell: cell[:1].isalpha()).all()
        if wordy[first] and (cells[wordy] != "").all() and "total" not in label.lower():
            break
        body = above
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
