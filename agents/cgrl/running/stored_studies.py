"""Opening a stored study to look at it. Nothing is written to its storage."""

import logging
from pathlib import Path
from urllib.parse import quote

import optuna
import sqlalchemy
from optuna.storages import BaseStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage

from cgrl.running.storage import database_errors, engine_options, parse_url
from cgrl_env.errors import InputError, require_known
from cgrl_env.files import reporting_damage
from cgrl_env.urls import hide_passwords

_logger = logging.getLogger("cgrl")


def load_study(source: str, name: str | None) -> optuna.Study:
    """From a database's URL, or a SQLite or journal file. By default, its latest study."""
    storage = _open(source)
    studies = sorted(storage.get_all_studies(), key=lambda study: study._study_id)
    names = [study.study_name for study in studies]
    if not names:
        raise InputError(f"{hide_passwords(source)} has no study.")
    if name is None and names[1:]:
        _logger.warning("Taking %r, the latest of %d studies.", names[-1], len(names))
    require_known("study", name or names[-1], names)
    return optuna.load_study(study_name=name or names[-1], storage=storage)


def read_only(address: sqlalchemy.URL) -> sqlalchemy.URL:
    """SQLite would create a file that is missing."""
    if address.get_backend_name() != "sqlite":
        return address
    if not (path := Path(address.database or "")).is_file():
        raise InputError(f"There is no database at {path}.")
    return address.set(database=f"file:{quote(str(path))}", query={"mode": "ro", "uri": "true"})


def _open(source: str) -> BaseStorage:
    address = parse_url(source)
    url = read_only(address).render_as_string(hide_password=False)
    if address.get_backend_name() == "sqlite":
        with (path := Path(address.database or "")).open("rb") as file:
            is_journal = file.read(10) == b'{"op_code"'
        if is_journal:
            with reporting_damage(path):
                return JournalStorage(JournalFileBackend(str(path)))
    try:
        with database_errors(address):
            return RDBStorage(url, engine_options(address), skip_table_creation=True)
    except RuntimeError as error:  # it is another Optuna's, and the message says what to do
        raise InputError(hide_passwords(str(error))) from None
