import sys

from tests.support.machine import eventually
from tests.terminals.support import BASH, shows, start


def test_text_stays_text(repo):
    start(repo, "cat", "sh", "-c", "cat > typed")
    texts = ["-n", "--", "ends;", ";", "#{pid} #(id)", "Enter", "C-c", "a\\;", "é 日本 ~ $HOME", "two\nlines"]
    for text in texts:
        repo.ok("terminal", "send", "cat", "--", text)
    eventually(lambda: (repo / "typed").read_text() == "\n".join(texts) + "\n")


def test_a_large_text_arrives_whole_and_a_line_that_would_be_cut_is_refused(repo, tmp_path):
    start(repo, "cat", "sh", "-c", "cat > typed")
    assert "would be cut" in repo.fails("terminal", "send", "cat", "x" * 5000)
    text = "".join(f"line {number} of a long text\n" for number in range(20_000))
    (tmp_path / "text").write_text(text)
    with (tmp_path / "text").open() as file:
        repo.ok("terminal", "send", "cat", "--stdin", stdin=file)
    eventually(lambda: (repo / "typed").stat().st_size == len(text))
    assert (repo / "typed").read_text() == text


def test_a_shell_takes_several_lines_as_one_paste_and_keys_by_name(repo):
    start(repo, "sh", *BASH, env={"PS1": "ready> "})
    shows(repo, "sh", "ready>")
    waits = "sh -c 'echo $((6 * 7)); exec sleep 600'"  # one process, so that Ctrl-C cannot fall between two
    repo.ok("terminal", "send", "sh", f"printf '%s' 'a\tb\n{'c' * 5000}' > said\n{waits}")
    shows(repo, "sh", "\n42")
    assert (repo / "said").read_text() == f"a\tb\n{'c' * 5000}"
    repo.ok("terminal", "send", "sh", "--key", "C-c", "echo status $?")
    shows(repo, "sh", "status 130")
    assert "is not a key" in repo.fails("terminal", "send", "sh", "--key", "Control-C")


def test_a_full_screen_program_obeys_what_is_sent(repo):
    script = (
        "import curses; curses.wrapper(lambda s: (s.refresh(), print('\\x1b[?2004hhello'), exit(s.getkey() != 'q')))"
    )
    start(repo, "pager", sys.executable, "-c", script)
    shows(repo, "pager", "hello")
    repo.ok("terminal", "send", "pager", "q", "--no-enter")
    eventually(lambda: repo.json("terminal", "list")[0]["exit_status"] == 0)
