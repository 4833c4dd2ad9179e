"""What the manual's shell blocks take for granted, or why one cannot run, in the words of pages.py's comments.

A key is a page and a phrase of the block. A block starts in ~/src/app, a repository with one commit, where the default
agent is the stand-in and every model is scripted.
"""

from tests.docs.pages import blocks

_AUTH = """given:
    minionry minion new auth --worktree
    minionry minion send auth "edit src/login.py ours" --wait
"""

SCENES = {
    # scripts/test-install tries the installation itself.
    ("README.md", "scripts/install up"): """given:
        mkdir scripts && printf '#!/bin/sh\\nexec minionry "$@"\\n' >scripts/install && chmod +x scripts/install
    """,
    ("README.md", "Fix the flaky login test"): """given:
        minionry() {
            if [ "$1" = run ]; then set -- "$@" --role $'Take this step:\\nedit NOTES.md done'; fi
            command minionry "$@"
        }
    """,
    ("CONTRIBUTING.md", "uv pip compile"): "not run: it needs a package registry",
    ("docs/containers.md", "docker compose"): "not run: it needs Docker",
    ("docs/vscode.md", "npm ci"): "not run: it needs a package registry and a desktop VS Code",
    ("docs/teams.md", "claude mcp add"): "not run: it needs Claude Code's own command",
    ("docs/minions.md", "@third-task.md"): "given: echo 'third task' >third-task.md",
    ("docs/landing.md", "land auth search"): f"""{_AUTH}
        echo found >"$(minionry workspace new search)/search.txt"
    """,
    ("docs/landing.md", "workspace sync auth"): f"""{_AUTH}
        echo theirs >src/login.py && git add . && git commit --quiet --message "Conflict with auth"
        resolve() {{ grep '<<<<<<<' "$1" && echo both >"$1"; }}
        EDITOR=resolve
        minionry() {{ command minionry "$@" || [ "$2" = sync ]; }}  # a sync that meets a conflict exits with 1
    """,
    ("docs/terminals.md", "-- claude"): """given:
        mkdir ~/bin && ln -s "$(command -v cat)" ~/bin/claude && PATH=~/bin:$PATH
        minionry() { if [ "$2" = attach ]; then attach "$@"; else command minionry "$@"; fi; }
    """,
    ("docs/undoing.md", "workspace remove auth"): "given: minionry workspace new auth",
    ("docs/undoing.md", "checkpoint restore auth"): _AUTH,
    ("docs/workflows.md", "workflow run release"): """given:
        mkdir -p .minionry/workflows
        echo '{"tasks": [{"id": "a", "prompt": "edit NEWS.md released"}]}' >.minionry/workflows/release.json
    """,
    ("docs/working-directories.md", "--dir ~/src/api"): "given: git clone --quiet . ~/src/api",
    ("docs/workspaces.md", "minionry init"): 'given: minionry() { command minionry "$@" --yes; }; touch go.mod',
}


def scene(block):
    found = [text for (page, phrase), text in SCENES.items() if page == block.page and phrase in block.text]
    return block.comment or next(iter(found), "")


def unused(languages):
    return [key for key in SCENES if not any(key[0] == b.page and key[1] in b.text for b in blocks(*languages))]
