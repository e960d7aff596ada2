"""Downloading a data file once, and checking it."""

import os
from collections.abc import Callable
from pathlib import Path

from cgrl_env.files import as_path


def cache_folder(name: str) -> Path:
    import pooch

    return as_path(os.environ.get("CGRL_CACHE") or pooch.os_cache("cgrl")) / name


def download(url: str, path: Path, digest: Callable[[bytes], str], expected: str) -> None:
    """Fetch `url`, unless `path` holds it already. A failure is an `OSError` with a short cause."""
    import pooch

    if path.is_file() and digest(path.read_bytes()) == expected:
        return

    def fetch(url: str, partial: str, _: object) -> None:
        # Pooch moves `partial` into place only if this returns.
        pooch.HTTPDownloader(progressbar=True, timeout=30)(url, partial, None)
        if digest(Path(partial).read_bytes()) != expected:
            raise OSError("its content doesn't match the released file")

    try:
        path.unlink(missing_ok=True)
        pooch.get_logger().setLevel("ERROR")
        pooch.retrieve(url, None, fname=path.name, path=path.parent, downloader=fetch)
    except OSError as error:
        reason = error if type(error) is OSError else type(error).__name__
        raise OSError(f"downloading {url} failed ({reason})") from None
