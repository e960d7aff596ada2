"""Telling the encoding of a user's text file."""

import charset_normalizer

UNICODE = ("ascii", "utf_8")
# What Windows saves. Among all that exist, a short file fits some rare code page by chance.
_USUAL = [
    *UNICODE,
    *("utf_16", "cp874", "cp932", "gb18030", "cp949", "cp950"),
    *(f"cp{page}" for page in range(1250, 1258)),
]


def likeliest_encoding(content: bytes) -> str | None:
    """None if it isn't text in a usual one."""
    fits = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=_USUAL)
    # They come best first, but no code page is valid UTF-8 by chance.
    return min(fits, key=lambda fit: fit.encoding not in UNICODE).encoding if fits else None
