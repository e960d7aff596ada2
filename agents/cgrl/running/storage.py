"""Opening Optuna's storages."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import optuna

from cgrl.running.worker import GRACE_SECONDS, HEARTBEAT_SECONDS
from cgrl_env.errors import InputError, missing_extra
from cgrl_env.files import as_path
from cgrl_env.urls import as_url, hide_passwords

if TYPE_CHECKING:
    import sqlalchemy

_ATTEMPTS = 5
_SQLITE_WAIT_SECONDS = 120


@contextlib.contextmanager
def quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def as_storage(storage: Any) -> optuna.storages.BaseStorage | None:
    """From a SQLite file, a database's URL or an Optuna storage. None stands for memory."""
    if storage is None or isinstance(storage, optuna.storages.BaseStorage):
        return storage
    url = str(storage) if isinstance(storage, os.PathLike) else as_url(storage)
    if url is None:
        raise InputError(
            f"A storage is a file, a URL or an Optuna storage, not a {type(storage).__name__}."
        )
    return _connect(url)


def parse_url(url: str) -> sqlalchemy.URL:
    """A database's URL, or the path of a SQLite file."""
    import sqlalchemy

    try:
        is_url = "://" in url
        address = (
            sqlalchemy.make_url(url) if is_url else sqlalchemy.URL.create("sqlite", database=url)
        )
    except sqlalchemy.exc.ArgumentError, ValueError:
        raise InputError("A storage is a file, or a URL such as sqlite:///runs.db.") from None
    if address.get_backend_name() == "sqlite":
        if address.database and address.database.startswith("~"):
            return address.set(database=str(as_path(address.database)))
    elif "@" in f"{address.host}{address.database}":
        # The rest of the password would be taken for the host, and shown in the driver's error.
        raise InputError("In a storage's URL, write an @ in the password as %40.")
    return address


def engine_options(address: sqlalchemy.URL) -> dict[str, Any]:
    options: dict[str, Any] = {
        "sqlite": {"connect_args": {"timeout": _SQLITE_WAIT_SECONDS}},
        "postgresql": {"client_encoding": "utf8"},  # or a database in the C locale gives bytes
    }
    return {"pool_pre_ping": True, **options.get(address.get_backend_name(), {})}


@contextlib.contextmanager
def database_errors(address: sqlalchemy.URL) -> Iterator[None]:
    """Turns them into one line that names the storage, but not its password."""
    import sqlalchemy

    try:
        yield
    except ImportError:
        if address.get_backend_name() == "postgresql":
            raise missing_extra("postgres", "A PostgreSQL storage", "its driver") from None
        raise InputError(f"The database driver for {address.drivername} is missing.") from None
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = hide_passwords(str(getattr(error, "orig", error)).partition("\n")[0])
        shown = address.set(query={}).render_as_string(hide_password=True)
        raise InputError(f"The storage {shown} can't be opened: {cause}") from None


def _connect(url: str) -> optuna.storages.BaseStorage:
    address = parse_url(url)
    if address.get_backend_name() == "sqlite":
        Path(address.database or "").parent.mkdir(parents=True, exist_ok=True)

    def connect() -> optuna.storages.BaseStorage:
        with database_errors(address):
            text = address.render_as_string(hide_password=False)
            storage = optuna.storages.RDBStorage(text, engine_options(address))
        # As arguments, these would warn the user of an experimental feature that we chose.
        storage.heartbeat_interval, storage.grace_period = HEARTBEAT_SECONDS, GRACE_SECONDS
        return storage

    # Workers that start together race to create the tables, and the losers try again.
    for attempt in range(1, _ATTEMPTS):
        with contextlib.suppress(InputError):
            return connect()
        time.sleep(0.1 * attempt)
    return connect()
