"""Keeping the passwords in URLs out of all that we print or store."""

import re

_PASSWORD = re.compile(r"(:/{1,2}[^\s:/@]*:)\S*(?=@)|(\b(?:password|passwd|pwd)=)[^\s&;]*", re.I)


def hide_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda match: f"{match[1] or match[2]}***", text)
