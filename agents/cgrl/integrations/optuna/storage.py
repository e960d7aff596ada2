"""Opening Optuna's storages, and the study that `minimize` keeps its trials in."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import optuna

from cgrl.integrations.optuna.distributions import to_distribution
from cgrl.urls import hide_passwords
from cgrl_env.errors import InputError, missing_extra
from cgrl_env.space import Space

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


def open_study(storage: Any, name: str, direction: str, sampler: Any, space: Space) -> optuna.Study:
    """Create the study, or load it if it is the same search."""
    if not (storage is None or isinstance(storage, optuna.storages.BaseStorage)):
        storage = _connect(str(storage))
    with quiet_optuna():
        study = optuna.create_study(
            storage=storage,
            study_name=name,
            direction=optuna.study.StudyDirection[direction.upper()],
            sampler=sampler,
            load_if_exists=True,
        )
    if problem := _difference(study, direction, space):
        raise InputError(
            f"The stored study {name!r} {problem}. Pass another study_name to start a new one."
        )
    return study


def _difference(study: optuna.Study, direction: str, space: Space) -> str | None:
    stored = [item.name.lower() for item in study.directions]
    if stored != [direction]:
        return f"was made to {' and '.join(stored)}, not to {direction}"
    trials = study.get_trials(deepcopy=False)
    for name, distribution in {n: d for t in trials for n, d in t.distributions.items()}.items():
        parameter = space.parameters.get(name)
        if parameter is None:
            return f"has the parameter {name!r}, which this space lacks"
        try:
            optuna.distributions.check_distribution_compatibility(
                distribution, to_distribution(parameter)
            )
        except ValueError:
            return f"has {name!r} as {distribution}, and only a numeric range can change"
    return None


def parse_url(url: str) -> sqlalchemy.URL:
    """A database's URL, or the path of a SQLite file."""
    import sqlalchemy

    if "://" not in url:
        return sqlalchemy.URL.create("sqlite", database=url)
    try:
        address = sqlalchemy.make_url(url)
    except sqlalchemy.exc.ArgumentError, ValueError:
        raise InputError("A storage is a file, or a URL such as sqlite:///runs.db.") from None
    if "@" in f"{address.host}{address.database}" and address.get_backend_name() != "sqlite":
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
            return optuna.storages.RDBStorage(text, engine_options(address))

    # Workers that start together race to create the tables, and the losers try again.
    for attempt in range(1, _ATTEMPTS):
        with contextlib.suppress(InputError):
            return connect()
        time.sleep(0.1 * attempt)
    return connect()
