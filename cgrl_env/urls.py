"""Keeping the passwords in URLs out of all that we print or store."""

import re
from typing import Any

_PASSWORD = re.compile(
    r"(:/{1,2}[^\s:/]*:)(?:\S*|(?!\d+\b)[^@\n]*)(?=@)"  # after the user, whose name may have an @
    r"|((?:password|passwd|(?<![a-z])pwd)(?:=|%3D))[^\s&;]*",
    re.IGNORECASE,
)


def hide_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda match: f"{match[1] or match[2]}***", text)


def as_url(storage: Any) -> str | None:
    """The whole text of a storage that is given as text, or as SQLAlchemy's URL."""
    if hasattr(storage, "render_as_string"):
        return storage.render_as_string(hide_password=False)
    return str(storage) if isinstance(storage, str) else None


class SecretURL(str):
    """A URL that works as it is, and whose `repr` has no password."""

    def __repr__(self) -> str:
        return repr(hide_passwords(str(self)))
