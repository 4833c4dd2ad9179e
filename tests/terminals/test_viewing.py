import json
import os
import sys
import termios

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.machine import eventually
from tests.terminals.support import BASH, display, on_a_pty, open_socket, servers, shows, start

# It draws only when a key or a new size comes, so whatever a new viewer sees was redrawn by tmux.
FULL_SCREEN = """
import curses
def main(screen):
    print("\\x1b[?2004h\\x1b[c", end="", flush=True)
    while screen.getch() != ord("c"):
        pass
    curses.init_pair(1, curses.COLOR_RED, curses.COLOR_BLACK)
    typed = ""
    while True:
        rows, columns = screen.getmaxyx()
        screen.erase()
        screen.addstr(0, 0, "title", curses.color_pair(1))
        screen.addstr(rows - 1, 0, f"{columns}x{rows} [{typed}]")
        if (key := screen.getch()) < 256:
            typed += chr(key)
curses.wrapper(main)
"""


def test_a_full_screen_program_survives_a_killed_daemon_and_is_redrawn(own_repo):
    terminal = start(own_repo, "full", sys.executable, "-c", FULL_SCREEN)
    shows(own_repo, "full", "title")
    with open_socket(own_repo.user, terminal) as socket:
        socket.send(b"before")
        before = display(socket).shows("80x24 [before]")
        own_repo.user.kill_daemon()
    assert [each["state"] for each in own_repo.json("terminal", "list")] == ["running"]
    eventually(lambda: len(servers(own_repo.user)) == 1)  # the dead daemon's client has gone
    with open_socket(own_repo.user, terminal) as socket:
        window = display(socket)
        assert window.shows("80x24 [before]") == before
        assert window.screen.buffer[0][0].fg == "red"
        socket.send(json.dumps({"type": "resize", "cols": 60, "rows": 20}))
        socket.send(json.dumps({"type": "input", "data": "-after"}))
        window.shows("60x20 [before-after]")
        assert b"\x1b[?2004h" in window.raw  # paste mode is on again
        assert b"\x1b[c" not in window.raw.partition(b"title")[2]  # and the program's old question is not asked again


def test_a_viewer_that_reads_nothing_stalls_neither_the_program_nor_another_viewer(repo):
    terminal = start(repo, "sh", *BASH)
    with open_socket(repo.user, terminal, "cols=300&rows=100", max_queue=1) as slow:
        slow.recv(timeout=20)
        repo.ok("terminal", "send", "sh", "head -c 15000000 /dev/urandom | base64; clear; echo done-$((6 * 7))")
        shows(repo, "sh", "done-42")
        with open_socket(repo.user, terminal) as quick:
            quick.send(b"echo next-$((6 * 8))\r")
            display(quick).shows("next-48")
        seen = b""
        while b"next-48" not in seen:
            seen = seen[-20:] + slow.recv(timeout=20)


def test_only_the_owner_gets_a_socket(repo):
    terminal, token = start(repo, "cat", "cat"), repo.user.daemon().token

    def refusal(terminal=terminal, **options):
        with pytest.raises(InvalidStatus) as refused:
            open_socket(repo.user, terminal, **options).close()
        return refused.value.response.status_code

    assert refusal(subprotocols=None) == refusal(subprotocols=["minionry", "bearer.wrong"]) == 401
    assert refusal(subprotocols=None, query=f"access_token={token}&token={token}") == 401
    assert refusal(origin="http://localhost:1") == 403
    assert refusal({"id": "absent"}) == 404
    assert refusal(query="cols=0") == 403
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade |= {"Sec-WebSocket-Key": "A" * 22 + "==", "Host": "rebound.invalid"}
    with repo.user.http() as http:
        assert http.get(f"/api/terminals/{terminal['id']}/socket", headers=upgrade).status_code == 403
    with open_socket(repo.user, terminal, origin=repo.user.daemon().url) as socket:
        assert socket.subprotocol == "minionry"
    header = {"Authorization": f"Bearer {token}"}
    with open_socket(repo.user, terminal, subprotocols=None, additional_headers=header) as socket:
        socket.send("not JSON")
        with pytest.raises(ConnectionClosed, match="a text frame is"):
            display(socket).shows("never")
    eventually(lambda: len(servers(repo.user)) == 1)


def test_attach_gives_colour_resize_and_scrollback_even_inside_the_users_tmux(repo):
    start(repo, "sh", *BASH)
    assert "needs a terminal" in repo.fails("terminal", "attach", "sh")
    with on_a_pty(repo, "terminal", "attach", "sh", env={"TMUX": "/theirs,1,0"}) as (process, keyboard, window):
        window.shows("Ctrl-\\ detaches")
        os.write(keyboard, b"seq 1000 1022; sleep 0.2; seq 1023 1030; ")  # in two bursts, so that tmux has to scroll
        os.write(keyboard, b"printf '\\033[32m%s\\033[m\\n' green-$((6 * 7))\r")
        lines = window.shows("green-42")
        assert window.screen.buffer[lines.index("green-42")][0].fg == "green" and "1003" not in lines
        os.write(keyboard, b"\x1b[<64;5;5M" * 4)  # the mouse wheel
        window.shows("1003 ")
        os.write(keyboard, b"q")
        termios.tcsetwinsize(keyboard, (21, 70))
        repo.ok("terminal", "send", "sh", "until stty size | grep 70; do sleep 0.05; done")  # tmux spaces out resizes
        shows(repo, "sh", "20 70")
        os.write(keyboard, b"\x1c")
        window.shows("Left sh.")
        assert process.wait() == 0
    with on_a_pty(repo, "terminal", "attach", "sh") as (process, keyboard, window):
        window.shows("20 70")
        os.write(keyboard, b"exit 5\r")
        window.shows("exited with status 5")


def test_a_viewer_is_told_when_the_terminal_is_destroyed(repo):
    terminal = start(repo, "cat", "sh", "-c", "echo here; cat")
    with open_socket(repo.user, terminal) as socket:
        display(socket).shows("here")
        repo.ok("terminal", "destroy", "cat")
        with pytest.raises(ConnectionClosed, match="detached"):
            display(socket).shows("never")


def test_attach_carries_on_without_the_daemon_and_returns_when_the_program_ends(own_repo):
    start(own_repo, "sh", "sh", "-c", "echo hello; head -n 1 > typed")
    with on_a_pty(own_repo, "terminal", "attach", "sh") as (process, keyboard, window):
        window.shows("hello")
        own_repo.ok("down")
        os.write(keyboard, b"still here\r")
        window.shows("minionry terminal")
        assert process.wait() == 0
    assert (own_repo / "typed").read_text() == "still here\n" and own_repo.user.daemon() is None
