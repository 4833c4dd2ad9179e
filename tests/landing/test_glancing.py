"""The radar passes over a workspace only if a glance proves that nothing there has changed."""

from minionry.git import trials
from minionry.git.run import Git

CHANGES = [
    "echo 1 > 'new file'",
    "echo 2 > 'new file'",
    "echo 1 > README.md",
    "echo 2 > README.md",
    "chmod +x README.md",
    "git add README.md",
    "echo 3 > README.md",
    "git commit -qam Three",
    "git commit -q --amend -m Again",
    "mkdir deep; echo 1 > deep/file",
    "echo 2 > deep/file",
    "rm src/app.py",
    "echo deep > .git/info/exclude",
    "git rev-parse HEAD^ > .git/MERGE_HEAD",
]


def test_every_change_shows_and_what_cannot_be_known_is_not_claimed(repo, monkeypatch):
    def glance():
        return trials.glance(Git(repo.path, repo.user.env), repo / ".git", repo / ".git")

    monkeypatch.setattr(trials, "_DISTRUSTED_SECONDS", 3600)
    assert glance() is None
    monkeypatch.setattr(trials, "_DISTRUSTED_SECONDS", -1)
    seen = [glance()]
    for change in CHANGES:
        repo.sh(f"sleep 0.02; {change}")
        assert glance() not in [*seen, None], change
        seen.append(glance())
    repo.write({"build.log": "ignored"})
    assert glance() == seen[-1]
    repo.sh("git init -q nested; git -C nested commit -q --allow-empty -m Start")
    assert glance() is None
