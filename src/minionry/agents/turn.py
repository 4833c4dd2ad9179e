"""What every agent's turns share: text that can be stored, a reply of bounded size, and the signs of an overflow."""

import re

from minionry.agents.protocol import Launch, Text

MAX_REPLY_CHARACTERS = 8_000_000
_TAIL_CHARACTERS = 100_000
# How providers and local servers say that a request does not fit.
OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt is too long|too many (input )?tokens", re.IGNORECASE)


def sendable(text: str) -> str:
    """Neither JSON nor the database takes half of a surrogate pair.

    JavaScript leaves one where it cuts a string inside an emoji, and Python for each byte that is not UTF-8.
    """
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


class ReplyText:
    """Streams a turn's text and keeps it. Past the limit only the end is kept, which is where errors are."""

    def __init__(self, launch: Launch) -> None:
        self._on_update = launch.on_update
        self._pieces: list[str] = []
        self._room = MAX_REPLY_CHARACTERS - _TAIL_CHARACTERS
        self._tail = ""
        self._left_out = 0

    async def add(self, text: str) -> None:
        head, rest = text[: self._room], text[self._room :]
        self._room -= len(head)
        if rest:
            self._left_out += max(0, len(self._tail) + len(rest) - _TAIL_CHARACTERS)
            self._tail = (self._tail + rest)[-_TAIL_CHARACTERS:]
        if head:
            self._pieces.append(head)
            await self._on_update(Text(head))

    async def finish(self) -> str:
        """Send what was held back, and return the whole reply."""
        note = f"\n[{self._left_out:,} characters left out]\n" if self._left_out else ""
        end, self._tail, self._left_out = note + self._tail, "", 0
        if end:
            self._pieces.append(end)
            await self._on_update(Text(end))
        return "".join(self._pieces)
