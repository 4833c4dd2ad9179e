"""The overview, and making minions, terminals and workspaces from it."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import team
from tests.support.machine import eventually, need


def test_a_team_shows_as_a_tree_with_state_branch_diffstat_and_cost(repo, tab):
    repo.ok("minion", "new", "lead")
    repo.ok("minion", "new", "other")
    team.uses(repo, "lead", "spawn_minion", name="child", role="builder", worktree=True, task="edit new.txt one")
    rows = tab.region("Minions").get_by_role("listitem")
    expect(rows).to_have_text(
        [re.compile(each) for each in ("^lead", "^child.*idle.*minionry/child.*1 .0.*0.01", "^other")]
    )
    expect(rows.nth(1)).to_have_attribute("aria-level", "2")
    expect(rows.first).to_contain_text(str(repo.path))

    tab.menu("Actions for lead", "Dispose")
    tab.confirm("Dispose")
    expect(rows).to_have_count(1)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_what_needs_the_user_comes_first_and_is_answered_there(repo, visit, scheme):
    repo.configure('check = "true"', trust=False)
    for name in ("asker", "runner", "breaker"):
        repo.ok("minion", "new", name)
    repo.run("minion", "send", "breaker", "fail out of luck", "--wait")
    team.uses(repo, "asker", "send_comm", to_minion_name="user", content="Tabs or spaces?", comm_type="question")
    repo.ok("minion", "send", "runner", "run touch ran # \u202e<b>x</b>")
    tab = visit(repo, color_scheme=scheme)
    needs = tab.region("Needs you").get_by_role("listitem")
    expect(needs).to_contain_text(["touch ran # \\u{202e}<b>x</b>", "Tabs or spaces?", "out of luck", "check: true"])
    tab.is_accessible()

    tab.button("Approve").click()
    eventually((repo / "ran").exists)
    expect(needs).to_have_count(3)
    tab.field("Answer asker").fill("Spaces.")
    tab.go("Comms")
    tab.go("Overview")
    tab.button("Answer").click()
    team.hears(repo, "asker", "Spaces.")
    expect(needs).to_have_count(2)
    tab.button("Trust").click()
    expect(needs).to_have_count(1)
    assert not repo.json("trust")["waiting"]


def test_a_notification_comes_only_when_wanted_and_looking_elsewhere(repo, visit):
    tab = visit(repo, permissions=["notifications"])
    tab.page.add_init_script("""
        window.told = [];
        document.hasFocus = () => false;
        window.Notification = class { constructor(title) { told.push(title) } };
        Notification.requestPermission = () => "granted";
    """)
    tab.sees("No minions yet")
    tab.page.reload(wait_until="networkidle")  # what the page finds as it loads is no news
    for name in ("first", "second"):
        repo.ok("minion", "new", name)
        repo.ok("minion", "send", name, "run true")
        tab.sees(f"{name} wants to run a command")
        if name == "first":
            tab.button("Notifications: off").click()
            expect(tab.button("Notifications: on")).to_be_visible()
    assert eventually(lambda: tab.page.evaluate("told")) == ["second wants to run a command"]

    # However late the page learns of them, those two were there before it.
    tab.page.route("**/api/minions", lambda _: None)
    tab.page.reload()
    tab.page.wait_for_timeout(2000)
    tab.page.unroute("**/api/minions")
    tab.sees("second wants to run a command")
    assert tab.page.evaluate("told") == []


def test_a_browser_that_refuses_to_notify_keeps_the_page(repo, tab):
    tab.sees("No minions yet")
    tab.page.wait_for_load_state("networkidle")
    tab.page.evaluate("""() => {
        document.hasFocus = () => false;
        window.Notification = class { constructor() { throw new TypeError("Illegal constructor") } };
        Notification.requestPermission = () => "granted";
    }""")
    tab.button("Notifications: off").click()
    expect(tab.button("Notifications: on")).to_be_visible()
    repo.ok("minion", "new", "ann")
    repo.ok("minion", "send", "ann", "run true")
    tab.sees("The browser refuses notifications")
    expect(tab.button("Notifications: off")).to_be_visible()
    expect(tab.button("Approve")).to_be_visible()


def test_a_minion_works_in_the_project_by_default_or_in_a_new_worktree(repo, tab):
    tab.button("Create minion").click()
    tab.field("Name").fill("plain")
    tab.choose("Role", "Builder")
    tab.field("Capabilities").fill("python, sql ")
    tab.field("First task").fill("say ready")
    tab.is_accessible()
    tab.confirm("Create")
    expect(tab.page.get_by_role("log").get_by_text("ready", exact=True)).to_be_visible()
    made = repo.json("minion", "show", "plain")
    assert made["working_directory"] == str(repo.path) and made["role"] and {"python", "sql"} <= {*made["capabilities"]}

    tab.go("Overview")
    tab.button("Create minion").click()
    tab.field("Name").fill("plain")
    tab.choose("Agent", "shell")
    tab.page.get_by_role("radio", name="A new worktree").click()
    tab.confirm("Create")
    tab.sees("already exists")
    tab.field("Name").fill("apart")
    tab.confirm("Create")
    tab.sees("minionry/apart")
    assert repo.json("minion", "show", "apart")["agent"] == "shell"


def test_a_first_task_that_cannot_be_sent_waits_on_the_minions_page(tab):
    tab.page.route("**/send", lambda route: route.abort())
    tab.button("Create minion").click()
    tab.field("Name").fill("ann")
    tab.field("First task").fill("a long thought")
    tab.confirm("Create")
    expect(tab.field("Message")).to_have_value("a long thought")


def test_a_bad_directory_is_explained_beside_its_field_and_a_good_one_can_be_browsed_to(repo, tab, tmp_path):
    repo.git("worktree", "add", "--quiet", "--detach", tmp_path / "by hand")
    repo.ok("workspace", "warm")
    tab.button("Create minion").click()
    tab.field("Name").fill("roamer")
    tab.field("First task").fill("edit here.txt")
    for typed, cause in {"README.md": "is a file", "no/such": "does not exist"}.items():
        tab.field("Working directory").fill(typed)
        tab.field("Working directory").press("Enter")
        expect(tab.field("Working directory")).to_have_accessible_description(re.compile(cause))
    assert repo.json("minion", "list") == []

    tab.button("Browse").click()
    shortcuts = tab.page.get_by_role("group", name="Shortcuts").get_by_role("button")
    expect(shortcuts).to_have_text(["user", "/", "repo", "by hand"])
    tab.is_accessible()
    tab.button("by hand").click()
    expect(tab.field("Folder")).to_have_value(str(tmp_path / "by hand"))
    tab.button("src").click()
    tab.confirm("Choose this folder")
    expect(tab.field("Name")).to_have_value("roamer")
    tab.confirm("Create")
    eventually((tmp_path / "by hand/src/here.txt").exists)


def test_browsing_stays_within_the_allowed_roots(user, own_repo, tmp_path):
    user.configure(f'allowed_roots = ["{own_repo.path}"]')
    (own_repo / "out").symlink_to(tmp_path)
    with user.http() as http:
        top = http.get("/api/folders").json()
        assert top["parent"] is None and [each["name"] for each in top["folders"]] == ["src", ".git"]
        assert {http.get("/api/folders", params={"path": str(own_repo / up)}).status_code for up in ("..", "out")} == {
            403
        }


def test_a_removed_workspace_comes_back_from_the_trash(repo, tab):
    tab.go("Workspaces")
    tab.button("New workspace").click()
    tab.field("Name").fill("idea")
    tab.confirm("Create")
    expect(tab.link("idea")).to_be_visible()
    work = repo.user.at(repo.json("workspace", "list")[0]["path"])
    work.write({"draft.txt": "precious"})

    def remove():
        tab.menu("Actions for idea", "Remove")
        tab.sees("1 uncommitted file")
        tab.confirm("Remove")
        expect(tab.link("idea")).to_be_hidden()

    remove()
    tab.button("Restore idea").click()
    expect(tab.link("idea")).to_be_visible()
    assert (work / "draft.txt").read_text() == "precious"
    expect(tab.region("Trash")).to_contain_text("waits here")
    remove()
    tab.button("Empty the trash").click()
    tab.confirm("Delete")
    eventually(lambda: repo.json("trash", "list") == [])


def test_a_terminal_is_typed_into_resized_and_survives_the_daemon(user, own_repo, visit):
    need("tmux")
    tab = visit(own_repo)
    tab.button("New terminal").click()
    screen = tab.page.locator(".xterm-rows")
    expect(screen).to_contain_text(re.compile(r"[$#]"))
    tab.page.keyboard.type("echo '<b>'$((6 * 7)); stty size >wide\n")
    expect(screen).to_contain_text("<b>42")
    tab.is_accessible()

    user.kill_daemon()
    tab.sees("The daemon is not answering")
    tab.page.set_viewport_size({"width": 900, "height": 500})
    (terminal,) = own_repo.json("terminal", "list")
    expect(screen).to_contain_text("<b>42")
    tab.page.keyboard.type('test "$(stty size)" = "$(cat wide)" || echo smaller$((1 + 1))\n')
    expect(screen).to_contain_text("smaller2")
    tab.menu("Actions", "Destroy")
    tab.confirm("Destroy")
    tab.sees("This terminal has gone")
    assert [each["name"] for each in own_repo.json("trash", "list")] == [terminal["name"]]


def test_the_keyboard_reaches_everything(repo, tab):
    for name in ("first", "second"):
        repo.ok("minion", "new", name)
    expect(tab.link("second")).to_be_visible()
    heading, keys = tab.page.get_by_role("heading", level=1), tab.page.keyboard
    keys.type("jj\n")
    expect(heading).to_have_text("second")
    expect(tab.field("Message")).to_be_focused()
    keys.type("cgq/")
    expect(tab.field("Message")).to_have_value("cgq/")
    keys.press("Control+k")
    expect(tab.dialog("Search").get_by_role("combobox")).to_be_focused()
    tab.is_accessible()
    keys.type("firs")
    expect(tab.page.get_by_role("option", selected=True)).to_contain_text("first")
    keys.press("Enter")
    expect(heading).to_have_text("first")
    expect(tab.field("Message")).to_be_focused()
    keys.press("Escape")
    keys.type("gq")
    expect(heading).to_have_text("Merge queue")
    keys.type("c")
    expect(tab.field("Name")).to_be_focused()


def test_a_phone_shows_every_page_without_sideways_scrolling(repo, visit):
    repo.ok("minion", "new", "a-minion-with-quite-a-long-name", "--worktree")
    repo.ok(
        "minion", "send", "a-minion-with-quite-a-long-name", f"edit {'long' * 30}.txt {'wide' * 99}\nrun {'x' * 200}"
    )
    tab = visit(repo, viewport={"width": 375, "height": 700}, is_mobile=True, has_touch=True)

    def fits():
        return tab.page.evaluate("[...document.querySelectorAll('html, .scrolls')].every(e => e.scrollWidth <= 375)")

    tab.region("Minions").get_by_role("link").click()
    expect(tab.button("Approve")).to_be_in_viewport()
    assert fits()
    tab.tab("Changes")
    tab.sees("widewide")
    assert fits()
    for page in ("Workspaces", "Comms", "Conflicts", "Merge queue", "Studio", "Overview"):
        tab.button("Show the side bar").click()
        tab.go(page)
        assert fits()
    tab.is_accessible()
