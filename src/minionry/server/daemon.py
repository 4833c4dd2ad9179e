"""The daemon process: one for each home."""

import asyncio
import fcntl
import gc
import json
import logging
import os
import resource
import secrets
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio.to_thread
import filelock
import uvicorn

from minionry.agents.protocol import Team
from minionry.app.services import App
from minionry.app.tools import TOOLS
from minionry.background import THREADS
from minionry.errors import Fault, MinionryError
from minionry.files import write_atomically
from minionry.home import Home
from minionry.server.api import make_api
from minionry.server.guard import Guard
from minionry.server.limits import BoundedHeaders
from minionry.server.log import start_logging
from minionry.server.signin import SignIn
from minionry.server.translation import Translation
from minionry.terminals.tmux import MARK
from minionry.workers.records import Application
from minionry.workspaces import mapping

_log = logging.getLogger(__name__)

DEFAULT_PORT = 9042
_PREDECESSOR_SECONDS = 20  # how long a daemon that is stopping may take


def serve(home: Home, on_ready: Callable[[], None], application: Application | None = None) -> None:
    """Run until told to stop, then end the process. With an application it is a worker too."""
    mapping.configured()  # refuses wrong settings
    home.create()
    os.chdir("/")
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # in the foreground, when its terminal closes
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    os.environ.pop(MARK, None)  # started in a terminal, its children must not end with that terminal
    lock = filelock.FileLock(home.lock)
    try:
        lock.acquire(timeout=_PREDECESSOR_SECONDS)
    except filelock.Timeout as error:
        raise MinionryError(f"another daemon is using {home.root}", "minionry down") from error
    start_logging(home.log)
    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS starts a process with 256, and each agent takes three
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(min(most_files, 10_240), files), most_files))
    asyncio.run(_serve(home, _listen(Path(home.root, "port")), _token(Path(home.token)), on_ready, application))


async def _serve(
    home: Home, listener: socket.socket, token: str, on_ready: Callable[[], None], application: Application | None
) -> None:
    anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    app = App(home, Team(f"{url}/mcp", token, tuple(TOOLS)), application)
    await app.hosts.join(app.executions.services, app.feed)

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            _publish(Path(home.address), url)
            gc.freeze()  # the collector need not walk the imported libraries ever again
            gc.enable()
            _log.info("listening on port %d", listener.getsockname()[1])
            on_ready()

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            Path(home.address).unlink(missing_ok=True)
            try:
                await app.close()
                await super().shutdown(sockets)
                app.end_children()
            finally:
                _log.info("stopped")
                sys.stdout.flush()
                os._exit(0)  # a thread may be stuck on a hung mount, and every step survives being cut short

    def stop() -> None:
        server.should_exit = True

    sign_in, mounted = SignIn(token), mapping.configured()
    api = make_api(app, sign_in, stop)
    settings = uvicorn.Config(
        Guard(Translation(api, mounted) if mounted else api, sign_in, app),
        http=BoundedHeaders,
        ws="websockets-sansio",
        ws_per_message_deflate=False,  # on loopback it would only cost time
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    server = Server(settings)
    await server.serve([listener])


def _listen(last: Path) -> socket.socket:
    """Where any port will do, the last one is preferred, so that an open dashboard finds the daemon again."""
    asked = os.environ.get("MINIONRY_PORT", "").strip()
    if asked and not (asked.isdecimal() and int(asked) < 65_536):
        raise MinionryError(f'MINIONRY_PORT is "{asked}"', "set it to a number up to 65535, or 0", Fault.INVALID)
    host = os.environ.get("MINIONRY_HOST", "").strip() or "127.0.0.1"
    if host not in ("127.0.0.1", "0.0.0.0"):
        hint = "unset it for loopback, or set it to 0.0.0.0 in a container"
        raise MinionryError(f'MINIONRY_HOST is "{host}"', hint, Fault.INVALID)
    ports = [int(asked or DEFAULT_PORT)]
    if not asked or not int(asked):
        with suppress(OSError, ValueError):
            ports.append(int(last.read_text()) % 65_536)
        ports = [*filter(None, ports), 0]
    while True:
        # asyncio turns off Nagle's delay only for a socket that names its protocol.
        listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port := ports.pop(0)))
            listener.listen(2048)
        except OSError as error:
            listener.close()
            if ports:
                continue
            hint = "set MINIONRY_PORT to another port, or to 0 for any"
            raise MinionryError(f"cannot listen on port {port}: {error.strerror}", hint) from error
        with suppress(OSError):  # a full disk must not keep the daemon from emptying the trash
            last.write_text(str(listener.getsockname()[1]))
        return listener


def _token(path: Path) -> str:
    if not path.exists() or not path.read_text().strip():
        write_atomically(path, secrets.token_urlsafe(32), durable=True)
    path.chmod(0o600)
    return path.read_text().strip()


def _publish(path: Path, url: str) -> None:
    """The file stays locked for as long as this process lives, so a client never trusts a dead daemon's port."""
    draft = path.with_suffix(".new")
    write_atomically(draft, json.dumps({"url": url, "pid": os.getpid()}))
    fcntl.flock(os.open(draft, os.O_RDONLY), fcntl.LOCK_EX)
    draft.replace(path)
