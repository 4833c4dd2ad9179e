"""The CLI's HTTP client. It speaks to a socket itself, since importing http.client would double a command's time."""

from __future__ import annotations

import fcntl
import json
import os
import socket
from contextlib import suppress

from minionry import __version__
from minionry.errors import Fault, MinionryError
from minionry.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONNECT_SECONDS = 10
_UNRESERVED = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."


class Unreachable(MinionryError):
    """The daemon did not answer."""


class Address:
    def __init__(self, url: str, token: str, pid: int | None) -> None:
        self.url = url
        self.token = token
        self.pid = pid  # None for a daemon named by MINIONRY_URL

    def describe(self) -> dict[str, Any]:
        return {"url": self.url, "token": self.token, "pid": self.pid}


def running_daemon(home: Home) -> Address | None:
    """A daemon locks its address file, so an unlocked one is stale and its port may now be anybody's."""
    try:
        with open(home.address, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return None
            except BlockingIOError:
                published = json.load(file)
        with open(home.token) as file:
            return Address(published["url"], file.read().strip(), published["pid"])
    except (FileNotFoundError, NotADirectoryError) as error:
        if error.filename == home.token:
            message = f"{home.token} is gone, so nothing can speak to the daemon that is running"
            raise MinionryError(message, "minionry down   (the next daemon makes a new token)") from error
        return None
    except OSError as error:
        raise MinionryError(f"cannot read {error.filename}: {error.strerror}", "check MINIONRY_HOME") from error


def quoted(text: str) -> str:
    return "".join(chr(byte) if byte in _UNRESERVED else f"%{byte:02X}" for byte in os.fsencode(text))


class Client:
    def __init__(self, directory: str | None, address: Address | None = None) -> None:
        self.home = Home()
        self._directory = directory
        self._address = address

    @property
    def project(self) -> str:
        """The directory that the command was started in, or -C's. The daemon expands a `~`."""
        if self._directory and self._directory[0] in "/~":
            return self._directory
        try:
            return os.path.join(os.getcwd(), self._directory) if self._directory else os.getcwd()
        except OSError as error:
            raise MinionryError("the current directory no longer exists", "cd to your project") from error

    def known_address(self) -> Address | None:
        if url := os.environ.get("MINIONRY_URL", "").strip().rstrip("/"):
            token = os.environ.get("MINIONRY_TOKEN", "").strip()
            if not token or not (token + url).isascii() or not (token + url).isprintable():
                hint = "set both, from what `minionry up --json` prints where that daemon runs"
                raise MinionryError("MINIONRY_URL needs a MINIONRY_TOKEN, and both in plain ASCII", hint)
            return Address(url, token, None)
        return running_daemon(self.home)

    def address(self) -> Address:
        """That of a daemon that runs, or that has been started for this."""
        if self._address is None:
            self._address = self.known_address()
        if self._address is None:
            from minionry.cli.launcher import start_daemon

            self._address = start_daemon(self.home)
        return self._address

    def get(self, path: str, /, **query: Any) -> Any:
        return json.loads(self.get_bytes(path, **query))

    def get_bytes(self, path: str, /, **query: Any) -> bytes:
        values = ((key, value if isinstance(value, list) else [value]) for key, value in query.items())
        pairs = [f"{key}={quoted(str(item))}" for key, items in values for item in items if item is not None]
        return self._request("GET", f"{path}?{'&'.join(pairs)}", b"")

    def post(self, path: str, /, **body: Any) -> Any:
        """The body gets the project and, for a daemon on this machine, this command's environment."""
        if "project" not in body:
            body["project"] = self.project
        if self.address().pid is not None:
            body["env"] = dict(os.environ)
        return json.loads(self._request("POST", path, json.dumps(body).encode()))

    def _request(self, method: str, target: str, body: bytes) -> bytes:
        status, content = self.exchange(method, target, body, {})
        if status == 200:
            return content
        steps = target.partition("?")[0].split("/")[1:]
        if status in (307, 404, 405) and any(not step or "%2F" in step for step in steps):
            raise MinionryError("a name or an id cannot be empty or hold a slash", "minionry status lists them all")
        try:
            refusal = json.loads(content)
            raise MinionryError(refusal["error"], refusal["hint"])
        except (ValueError, KeyError, TypeError) as error:
            raise MinionryError(f"{self.address().url} answered with HTTP {status}", "check MINIONRY_URL") from error

    def exchange(self, method: str, target: str, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        address = self.address()
        if address.pid and os.environ.get("WORKSPACE_ROOT"):  # this command runs in the daemon's container
            headers = {**headers, "Minionry-Paths": "container"}
        scheme, _, rest = address.url.partition("://")
        authority, slash, prefix = rest.partition("/")
        head = (
            f"{method} {slash}{prefix}{target} HTTP/1.0\r\nHost: {authority}\r\n"
            f"Authorization: Bearer {address.token}\r\nMinionry-Version: {__version__}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
            + "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        )
        try:
            with _connect(scheme, authority) as connection, connection.makefile("rb") as stream:
                with suppress(BrokenPipeError, ConnectionResetError):  # a refusal can come before the body is sent
                    connection.sendall(head.encode() + b"\r\n" + body)
                status = int(stream.readline().split()[1])
                length = -1
                while header := stream.readline().strip():
                    if header.lower().startswith(b"content-length:"):
                        length = int(header[15:])
                if len(content := stream.read(length)) < length:
                    raise ConnectionResetError("the answer was cut short")
        except (OSError, ValueError, IndexError) as error:
            self._address = None
            hint = "check MINIONRY_URL" if address.pid is None else f"try again; its log is {self.home.log}"
            reason = f": {error}" if isinstance(error, OSError) else ""
            raise Unreachable(f"the daemon at {address.url} did not answer{reason}", hint, Fault.BROKEN) from error
        return status, content


def _connect(scheme: str, authority: str) -> socket.socket:
    if scheme not in ("http", "https"):
        raise OSError("its address must start with http:// or https://")
    host, colon, port = authority.rpartition(":")
    if not colon or "]" in port:
        host, port = authority, "443" if scheme == "https" else "80"
    # As bytes, the name does not make Python import its IDNA codec.
    connection = socket.create_connection((host.strip("[]").encode(), int(port)), _CONNECT_SECONDS)  # type: ignore[arg-type]
    if scheme == "https":
        import ssl

        connection = ssl.create_default_context().wrap_socket(connection, server_hostname=host.strip("[]"))
    connection.settimeout(None)
    return connection
