"""The daemon's log, which has a bounded size."""

import logging
import re
import traceback
from logging.handlers import RotatingFileHandler

_BYTES, _OLD_LOGS = 5_000_000, 3
_FROM_POSTGRES = re.compile(r"(?:psycopg\.(?:errors\.)?[A-Z]|cannot open the database).*")


def start_logging(path: str) -> None:
    log = RotatingFileHandler(path, maxBytes=_BYTES, backupCount=_OLD_LOGS, errors="backslashreplace")
    log.addFilter(_shorten)
    logging.basicConfig(handlers=[log], format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("minionry").setLevel(logging.INFO)
    logging.captureWarnings(True)


def _shorten(record: logging.LogRecord) -> bool:
    """When Postgres restarts, each thread of these libraries logs a traceback and carries on. One line will do."""
    if record.name.startswith(("dbos", "sqlalchemy")):
        failure = traceback.format_exception(record.exc_info[1]) if record.exc_info else []
        if found := _FROM_POSTGRES.search("".join([record.getMessage(), *failure])):
            record.msg, record.args, record.exc_info = found[0], None, None
    return True
