"""Keystroke echo through the WebSocket, and the cost of health reports.

Run: python -m benchmarks.terminals [echo] [health]
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from websockets.sync.client import ClientConnection, connect
from websockets.typing import Subprotocol

from benchmarks.harness import MINIONRY, Bench, Timings, bench, choose, cpu_seconds, ms

KEYS = 300
ECHO = ["sh", "-c", "stty raw -echo; echo ready; exec cat"]  # the program echoes, as a shell does, and not the kernel
_DRAIN = """
import sys
from websockets.sync.client import connect
with connect(sys.argv[1], proxy=None, subprotocols=["minionry", input()]) as socket:
    print(flush=True)
    for _ in socket:
        pass
"""


def echo(scratch: Bench) -> None:
    address = scratch.minionry(scratch.root, "up", "--no-browser")
    bearer = Subprotocol(f"bearer.{address['token']}")

    def start(name: str, *command: str) -> str:
        scratch.run(scratch.root, MINIONRY, "terminal", "new", name, "--dir", ".", "--", *command)
        return f"{address['url'].replace('http', 'ws')}/api/terminals/{name}/socket?project={scratch.root}"

    print("\n| Echo | Median | 99th percentile | Bare pty | Ratio |\n|---|---|---|---|---|")
    with connect(start("echo", *ECHO), proxy=None, subprotocols=[Subprotocol("minionry"), bearer]) as socket:
        _wait_for(socket, b"ready")
        _type("quiet", socket)
        drain = [sys.executable, "-c", _DRAIN, start("flood", "sh", "-c", "base64 < /dev/urandom")]
        with subprocess.Popen(drain, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as viewer:
            assert viewer.stdin and viewer.stdout
            try:
                viewer.stdin.write(f"{bearer}\n".encode())
                viewer.stdin.flush()
                assert viewer.stdout.readline(), "the flood's viewer did not connect"
                _type("beside a flood with a viewer", socket)
            finally:
                viewer.kill()


def _type(title: str, socket: ClientConnection) -> None:
    timings, samples = Timings(), []
    with _bare_pty() as pty:
        for number in range(KEYS):
            key = b"%&"[number % 2 :][:1]  # which no escape sequence of tmux's holds
            began = time.perf_counter()
            with timings.of("socket"):
                socket.send(key)
                _wait_for(socket, key)
            samples.append(time.perf_counter() - began)
            time.sleep(0.005)
            with timings.of("pty"):
                os.write(pty, key)
                os.read(pty, 1)
            time.sleep(0.005)
    ours, bare, slowest = timings["socket"], timings["pty"], sorted(samples)[KEYS * 99 // 100]
    print(f"| {title} | {ours * 1000:.2f} ms | {ms(slowest)} | {bare * 1000:.2f} ms | {ours / bare:.0f}x |", flush=True)


def _wait_for(socket: ClientConnection, text: bytes) -> None:
    while text not in socket.recv(timeout=10, decode=False):
        pass


@contextmanager
def _bare_pty() -> Iterator[int]:
    pty, device = os.openpty()
    with subprocess.Popen(ECHO, stdin=device, stdout=device) as program:
        try:
            while not os.read(pty, 100).endswith(b"\n"):
                pass
            yield pty
        finally:
            program.kill()
            os.close(pty)
            os.close(device)


def health(scratch: Bench) -> None:
    repository = scratch.small_repository("small")
    print("\n| Workspaces | GET /api/status | status | workspace list | list --json |\n|---|---|---|---|---|")
    with scratch.http() as http:
        made = 0
        for total in (5, 500):
            for _ in range(total - made):
                http.post("/api/workspaces", json={"project": str(repository)}).raise_for_status()
            made = total
            scratch.minionry(repository, "workspace", "warm")
            scratch.minionry(repository, "status", "--measure")
            timings = Timings()
            commands = ("status", "workspace list", "workspace list --json")
            for _ in range(15):
                with timings.of("route"):
                    http.get("/api/status").raise_for_status()
                _time_commands(scratch, repository, timings, commands)
            print(f"| {total} | {' | '.join(ms(timings[name]) for name in ('route', *commands))} |", flush=True)
    for _ in range(10):
        scratch.minionry(repository, "terminal", "new", "--dir", ".")
    daemon = scratch.daemon()
    before = cpu_seconds(daemon)
    time.sleep(5)
    print(f"\nIdle with ten terminals as well, the daemon uses {(cpu_seconds(daemon) - before) / 5:.1%} of a core.")


def _time_commands(scratch: Bench, where: Path, timings: Timings, commands: tuple[str, ...]) -> None:
    for command in commands:
        with timings.of(command):
            scratch.run(where, MINIONRY, *command.split())


def main() -> None:
    for part in choose({"echo": echo, "health": health}):
        with bench() as scratch:
            try:
                part(scratch)
            finally:
                for terminal in scratch.minionry(scratch.root, "terminal", "list", "--all"):
                    scratch.minionry(scratch.root, "terminal", "destroy", terminal["id"])


if __name__ == "__main__":
    main()
