"""Keeping secrets out of what is recorded of agents and commands: each is replaced by its name.

Only values that are known can be found, so this stops accidents, and not a program that disguises what it prints.
"""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from minionry.config import user_config
from minionry.errors import MinionryError
from minionry.home import Home
from minionry.processes import Environment

_SECRET_NAME = re.compile(
    r"(.*[_.-])?([A-Z]*(TOKEN|SECRET|PASSWORD)|(API)?KEY|KEY_BASE|PASS(WD|PHRASE)?|PAT|CREDENTIALS?|AUTH|DSN)(_?\d+)?"
    r"|.+_PWD|.*(BEARER_TOKEN|CUSTOM_HEADERS).*",
    re.IGNORECASE,
)
_GIT_SETTING = re.compile(r"GIT_CONFIG_KEY_\d+")
_PATH_OR_REFERENCE = re.compile(r"([~.]+|/[a-z]+|/Users|/Volumes|/Library)/.*|\$([A-Z_]+|[{(].*)")
_URL_PASSWORD = re.compile(r"://([^\s/:@]*)(?::([^\s/@]+))?@")
_SECRET_FILE = re.compile(r"(\.env(\..+|rc)?|.+\.env|\.dev\.vars|\.npmrc|\.pypirc)(?<!example|.sample|emplate)")
_NO_PACKAGE = re.compile(r"\.|node_modules|__pycache__|venv")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]++)[ \t]*+=[ \t]*+(?:"([^"]*)"|'([^']*)'|(\S+))""")
_HARMLESS = re.compile(r"[\w.+/=:@%-]+|Bearer [\w.-]+")
_SHORTEST = 12  # a shorter value, such as "postgres", is also an ordinary word
_SHORTEST_PART = 20  # of a value with spaces or several lines
_TELLING = 6  # fewer of a secret's first characters give nothing away, and ordinary text ends in them by chance
_MOST_FILE_BYTES, _MOST_FILES, _MOST_SECRETS = 64_000, 100, 500
_MOST_FOLDERS, _MOST_NAMES = 60, 200


class Mask:
    """Call it with a text. It learns in one thread while it is used in another."""

    def __init__(self) -> None:
        self._known: Mapping[str, str] = {}  # what stands for each secret

    def __call__(self, text: str) -> str:
        return self.cover(text)

    def cover(self, text: str, *, start: int = 0, only_harmless: bool = False) -> str:
        """The text from `start` on. `only_harmless` leaves in a secret that a shell could take for a command."""
        known = self._known
        found = [each for each in known if each in text and (not only_harmless or _HARMLESS.fullmatch(each))]
        if not found:
            return text[start:]
        pieces = []
        for match in re.finditer("|".join(map(re.escape, sorted(found, key=len, reverse=True))), text):
            if match.end() > start:
                pieces += [text[start : match.start()], known[match[0]]]
                start = match.end()
        return "".join([*pieces, text[start:]])

    def undecided(self, text: str) -> int:
        """Where the end of the text begins that more text could make into a secret; its length if there is none."""
        known, first = self._known, len(text)
        for secret in known:
            at = max(-1, len(text) - len(secret))
            while 0 <= (at := text.find(secret[:_TELLING], at + 1)) < first:
                first = at if secret.startswith(text[at:]) else first
        for secret in known if first < len(text) else ():  # never in the middle of a whole one
            if (at := text.find(secret, max(0, first - len(secret) + 1), first + len(secret) - 1)) >= 0:
                first = at
        return first

    def hide(self, secrets: Mapping[str, str]) -> None:
        """Each with the text that stands for it. Past the limit, those that were seen longest ago are forgotten."""
        earlier = [each for each in self._known.items() if each[0] not in secrets]
        self._known = dict([*earlier, *secrets.items()][-_MOST_SECRETS:])

    def learn(self, home: Home, environment: Environment, directory: Path, included: Iterable[str] = ()) -> "Mask":
        """The secrets that a process is handed, or finds around it. Blocks."""
        names = [*included]
        with suppress(OSError):
            names += os.listdir(directory)
        files = [name for name in dict.fromkeys(names) if _SECRET_FILE.fullmatch(os.path.basename(name))]
        values = [
            (name, "".join(forms))
            for file in files[:_MOST_FILES]
            for name, *forms in _ASSIGNMENT.findall(_text(directory / file))
        ]
        values += [("a remote's URL", _text(_git_settings(directory))), *environment.items()]
        with suppress(MinionryError):
            for agent in user_config(home.config).agents.values():
                values += [*agent.env.items(), ("base_url", agent.base_url or "")]
        values.append(("MINIONRY_TOKEN", _text(Path(home.token))))
        self.hide({secret: cover for name, value in values for secret, cover in _secrets_in(name, value.strip())})
        return self


class Stream:
    """Masks text that comes in pieces, which may divide a secret."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._shown = ""  # the last few characters that have been let through
        self._held = ""

    def add(self, piece: str) -> str:
        text, start = self._shown + self._held + piece, len(self._shown)
        end = max(start, self._mask.undecided(text))
        self._shown, self._held = text[max(0, end - _TELLING + 1) : end], text[end:]
        return self._mask.cover(text[:end], start=start)

    def finish(self) -> str:
        text, start = self._shown + self._held, len(self._shown)
        self._shown = self._held = ""
        return self._mask.cover(text, start=start)


def nearby_files(directory: Path) -> list[str]:
    """Those with secrets up to two folders down, where a repository has its packages. A large tree is cut short."""
    found, folders = [], [(str(directory), 0)]
    for folder, depth in itertools.islice(folders, _MOST_FOLDERS):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in itertools.islice(entries, _MOST_NAMES):
                if _SECRET_FILE.fullmatch(entry.name):
                    found.append(entry.path)
                elif depth < 2 and entry.is_dir(follow_symlinks=False) and not _NO_PACKAGE.match(entry.name):
                    folders.append((entry.path, depth + 1))
    return found


def _secrets_in(name: str, value: str) -> Iterator[tuple[str, str]]:
    cover = f"[hidden: {name[:80]}]"
    for user, password in _URL_PASSWORD.findall(value):
        if password:
            yield f":{password}@", f":{cover}@"
            yield from ((form, cover) for form in (password, unquote(password)) if len(form) >= _SHORTEST)
        elif len(user) >= _SHORTEST_PART:  # a token in the place of a name
            yield user, cover
    is_named = _SECRET_NAME.fullmatch(name[-80:]) and not _GIT_SETTING.fullmatch(name)
    if is_named and len(value) >= _SHORTEST and not _PATH_OR_REFERENCE.fullmatch(value):
        parts = (part for part in value.split() if len(part) >= _SHORTEST_PART)
        yield from ((form, cover) for form in (value, json.dumps(value)[1:-1], *parts))


def _git_settings(directory: Path) -> Path:
    """Those of the repository around the directory, found without running git."""
    for folder in (directory, *directory.parents):
        if os.path.lexists(entry := folder / ".git"):
            own = folder / (_text(entry).removeprefix("gitdir:").strip() or ".git")
            return own / _text(own / "commondir").strip() / "config"
    return Path(os.devnull)


def _text(path: Path) -> str:
    """Empty for anything but a plain file: reading a pipe would take what is meant for another program."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open(errors="replace") as file:
                return file.read(_MOST_FILE_BYTES)
    return ""
