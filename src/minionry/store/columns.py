"""Column types that hold the same values in SQLite and in Postgres."""

import re

from sqlalchemy import BigInteger, Dialect, Integer, String, TypeDecorator

_ESCAPE = "\uffff"  # Unicode sets it aside for such uses


class _Escaped(TypeDecorator[str]):
    """Postgres cannot hold a NUL, which programs do print."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value if value is None else value.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and re.sub(f"{_ESCAPE}(.?)", lambda found: {"0": "\0", "1": _ESCAPE}.get(found[1], ""), value)


Words = String().with_variant(_Escaped(), "postgresql")
Serial = BigInteger().with_variant(Integer, "sqlite")
