"""The one error type that users see. Each front renders it once."""

from enum import IntEnum


class Fault(IntEnum):
    """What went wrong, as the HTTP status that reports it."""

    INVALID = 400
    FORBIDDEN = 403
    NOT_FOUND = 404
    REFUSED = 409
    TOO_LARGE = 413
    BROKEN = 500
    NO_SPACE = 507


class MinionryError(Exception):
    """What happened, and what to type or change next."""

    def __init__(self, message: str, hint: str, fault: Fault = Fault.REFUSED) -> None:
        # A file's name need not be UTF-8, which the database and JSON would refuse.
        self.message, self.hint = (text.encode(errors="backslashreplace").decode() for text in (message, hint))
        super().__init__(self.message)
        self.fault = fault


class SetupFailed(MinionryError):
    """The project's own setup command failed, which says something about the commit and nothing about Minionry."""


def there_are(names: list[str]) -> str:
    """What a project has, for an error about a name that is not among them."""
    return f"there are: {', '.join(names[:8])}{' and more' * (len(names) > 8)}" if names else "it has none"


def count(number: int, noun: str) -> str:
    """`3 files`, or `1 file`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
