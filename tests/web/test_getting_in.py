"""Signing in, and staying connected."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from playwright.sync_api import expect

from tests.support.browser import Tab
from tests.support.machine import eventually


@contextmanager
def dev_server(port=0):
    """Somebody else's server on this host, and all that it was sent."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path}\n{self.headers}")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"status": "ok", "version": "1"}')

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, heard
        server.shutdown()
        server.socket.shutdown(socket.SHUT_RDWR)


def credential(tab):
    return tab.page.evaluate("localStorage['minionry.credential']")


def test_up_opens_the_browser_signed_in_with_a_link_that_works_once(repo, visit, tmp_path):
    (opener := tmp_path / "browser").write_text(f'#!/bin/sh\necho noise; echo "$1" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    up = repo.json("up", env={"BROWSER": str(opener)})
    link = eventually(lambda: (tmp_path / "opened").read_text().strip())
    assert up["token"] not in link

    tab = visit(link)
    tab.sees("No minions yet")
    assert "code" not in tab.page.url and tab.page.context.cookies() == []
    assert up["token"] not in json.dumps(tab.page.context.storage_state())
    tab.page.reload()
    tab.sees("No minions yet")
    tab.page.go_back()
    assert tab.page.url == "about:blank"

    second = visit(link)
    second.sees("wrong, used or out of date")
    second.is_accessible()
    second.field("Or paste the token").fill(up["token"])
    second.button("Sign in").click()
    second.sees("No minions yet")
    assert up["token"] not in json.dumps(second.page.context.storage_state())
    second.button("Sign out").click()
    second.sees("Sign in to Minionry")


def test_without_a_browser_up_prints_the_link(repo):
    assert "/#/p/" in repo.ok("up").stdout


def test_an_altered_credential_opens_nothing(repo, tab):
    tab.sees("No minions yet")
    word, until, proof = credential(tab).split("-")
    address = f"{repo.user.daemon().url}/api/projects"

    def status(offered):
        return httpx.get(address, headers={"Authorization": f"Bearer {offered}"}, trust_env=False).status_code

    assert status(credential(tab)) == 200
    assert {status(each) for each in (f"{word}-{int(until) + 1}-{proof}", f"{word}-{until}-", f"{word}-x-y")} == {401}


def test_it_carries_on_after_a_restart_and_gives_other_servers_nothing(user, own_repo, visit):
    own_repo.ok("minion", "new", "sh", "--agent", "shell")
    tab = visit(own_repo)
    tab.link("sh").click()
    tab.sees("Nothing has been said yet")
    secret, port = credential(tab), int(user.daemon().url.rpartition(":")[2])
    with dev_server() as (other, heard):
        tab.page.context.new_page().goto(f"http://127.0.0.1:{other}/")
    assert heard and secret not in "".join(heard)

    user.kill_daemon()
    tab.sees("The daemon is not answering. This page")
    with dev_server(port) as (_, heard):
        tab.field("Message").fill("echo typed meanwhile")
        tab.button("Send").click()
        eventually(lambda: len(heard) > 1)
    assert secret not in "".join(heard)

    own_repo.ok("minion", "send", "sh", "echo after $((6 * 7))", "--wait")
    tab.sees("after 42")
    expect(tab.page.get_by_text("This page carries on")).to_be_hidden()
    expect(tab.field("Message")).to_have_value("echo typed meanwhile")

    own_repo.ok("down")
    (user.home / "token").unlink()
    own_repo.ok("status")
    tab.sees("Sign in to Minionry")


def test_an_eighth_tab_is_as_live_as_the_first(repo, tab):
    tab.sees("No minions yet")
    others = [Tab(tab.page.context.new_page()) for _ in range(7)]
    for other in others:
        other.page.goto(tab.page.url)
        other.sees("No minions yet")
    repo.ok("minion", "new", "newcomer")
    for each in (tab, others[-1]):
        expect(each.link("newcomer")).to_be_visible()


def test_a_new_user_is_told_what_to_do_next(user, own_repo, visit):
    tab = visit(user.at(user.root))
    tab.sees("No project yet")
    tab.is_accessible()
    tab.page.get_by_role("main").get_by_role("button", name="Open a project").click()
    expect(tab.field("Folder")).to_have_value(user.env["HOME"])
    tab.field("Folder").fill(str(own_repo.path))
    tab.confirm("Go there")
    expect(tab.button("src")).to_be_visible()
    tab.confirm("Choose this folder")
    tab.sees("npm install -g")
    for page, words in {
        "Overview": "no agent to run them",
        "Workspaces": "its workspace shows here",
        "Comms": "No comms yet",
        "Conflicts": "Nothing is in flight",
        "Merge queue": "Nothing has landed yet",
        "Studio": "Drag a worker here",
    }.items():
        tab.go(page)
        tab.sees(words)
        tab.is_accessible()
