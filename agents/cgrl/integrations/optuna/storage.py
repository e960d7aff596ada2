"""Opening the study that `minimize` keeps its trials in."""

import time
from pathlib import Path
from typing import Any

import optuna

from cgrl.integrations.optuna.distributions import to_distribution
from cgrl_env.errors import InputError
from cgrl_env.space import Space

_ATTEMPTS = 5
_SQLITE_WAIT_SECONDS = 120


def open_study(storage: Any, name: str, direction: str, sampler: Any, space: Space) -> optuna.Study:
    """Create the study, or load it if it is the same search."""
    if not (storage is None or isinstance(storage, optuna.storages.BaseStorage)):
        storage = _connect(str(storage))
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(verbosity, optuna.logging.WARNING))
    try:
        study = optuna.create_study(
            storage=storage,
            study_name=name,
            direction=optuna.study.StudyDirection[direction.upper()],
            sampler=sampler,
            load_if_exists=True,
        )
    finally:
        optuna.logging.set_verbosity(verbosity)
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


def _connect(url: str) -> optuna.storages.BaseStorage:
    import sqlalchemy

    try:
        address = sqlalchemy.make_url(url if "://" in url else f"sqlite:///{url}")
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise InputError("storage must be a file, or a URL such as sqlite:///runs.db.") from None
    options: dict[str, Any] = {"pool_pre_ping": True}
    if address.get_backend_name() == "sqlite":
        Path(address.database or "").parent.mkdir(parents=True, exist_ok=True)
        options |= {"connect_args": {"timeout": _SQLITE_WAIT_SECONDS}}
    elif address.get_backend_name() == "postgresql":
        options |= {"client_encoding": "utf8"}  # or a database made in the C locale gives bytes
    for attempt in range(_ATTEMPTS):
        try:
            return optuna.storages.RDBStorage(address.render_as_string(False), options)
        except ImportError:
            raise InputError(
                f"The driver for {address.drivername} is missing. For PostgreSQL, run in CGRL's "
                'folder: pip install ".[postgres]"'
            ) from None
        except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
            # Workers that start together race to create the tables, and the losers try again.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            time.sleep(0.1 * (attempt + 1))
    shown = address.set(query={}).render_as_string(hide_password=True)
    raise InputError(f"The storage {shown} can't be opened: {cause}")
