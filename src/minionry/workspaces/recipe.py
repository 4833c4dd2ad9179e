"""What a ready tree consists of, as the user's checkout and settings say at this moment."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from pathspec import GitIgnoreSpec

from minionry import sandbox
from minionry.config import PROJECT_CONFIG, ProjectConfig
from minionry.errors import Fault, MinionryError
from minionry.files import write_atomically
from minionry.git import repository, worktrees
from minionry.git.run import Git
from minionry.workspaces.includes import AGENT_SETTINGS, Included, Includes
from minionry.workspaces.records import BRANCH_PREFIX, NEARBY_TRASH, Layout, Preparation, is_id

_SETTINGS = (
    r"^(core\.(autocrlf|eol|symlinks|attributesfile|sparsecheckout|sparsecheckoutcone|hookspath|excludesfile)$"
    r"|filter\.|hook\.)"
)
_UMASK = os.umask(0o077)  # it can be read only by setting it, which is safe only before threads start
os.umask(_UMASK)
_DEFAULTS = {"core.autocrlf": "false", "core.eol": "native", "core.symlinks": "true"}

# Lock files and manifests, at any depth.
SETUP_INPUTS = (
    *("pyproject.toml", "uv.lock", "uv.toml", "poetry.lock", "pdm.lock", "Pipfile", "Pipfile.lock", "pylock*.toml"),
    *("setup.py", "setup.cfg", "*requirements*.txt", "**/requirements/*.txt", "constraints*.txt", "environment.y*ml"),
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "pnpm-workspace.yaml"),
    *("yarn.lock", ".yarnrc.yml", "bun.lock", "bun.lockb", "deno.json", "deno.lock", ".npmrc", "/patches/"),
    *("Cargo.toml", "Cargo.lock", "rust-toolchain*", "go.mod", "go.sum", "go.work", "Gemfile", "Gemfile.lock"),
    *("composer.json", "composer.lock", "pom.xml", "*.gradle", "*.gradle.kts", "mix.exs", "mix.lock", "*.csproj"),
    *(".python-version", ".nvmrc", ".node-version", ".tool-versions", "mise.toml", "/Makefile", "/justfile"),
)


@dataclass(frozen=True)
class Recipe:
    git: Git  # in the user's checkout
    common_directory: Path
    checkout: Path
    commit: str
    config: ProjectConfig  # with only the commands that may run
    layout: Layout
    included: Included
    hook: str
    hooks_path: str | None
    is_historic: bool = False  # the layout is an earlier one, which git would not follow by itself

    def is_met_by(self, prepared: Preparation) -> bool:
        mine = (self.commit, self.layout, self.config.setup, self.hook, self.included.files)
        return mine == (prepared.commit, prepared.layout, prepared.setup, prepared.hook, prepared.included)

    def outdates_setup(self, prepared: Preparation, moved: list[str]) -> bool:
        """Whether a tree must be set up afresh, given the paths that differ between its commit and ours."""
        if prepared.setup != self.config.setup:
            return True
        if moved and prepared.leftovers:
            return True  # the move resets what setup did to tracked files
        if prepared.included and any(path in prepared.included or path.endswith(".gitignore") for path in moved):
            return True
        if not prepared.setup:
            return False
        if any(path not in AGENT_SETTINGS for path, _ in prepared.included.items() ^ self.included.files.items()):
            return True
        return bool(moved) and self.touches_setup(moved)

    def touches_setup(self, paths: list[str]) -> bool:
        """Whether any of the paths is a lock file, a manifest, or a script that setup names."""
        named = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", self.config.setup)}
        inputs = GitIgnoreSpec.from_lines([*SETUP_INPUTS, *self.config.setup_inputs])
        return any(path in named or inputs.match_file(path) for path in paths)

    @cached_property
    def is_an_agents(self) -> bool:
        """Whether only Minionry's own branches have the commit, or a confined command put it on one of the user's."""
        suspect = partial(sandbox.came_from_the_sandbox, self.git, self.common_directory, self.commit)
        # Twice, since a command may take the commit off the branch again and end, or start, between the questions.
        return (
            suspect()
            or not repository.is_on_a_branch(self.git, self.commit, "HEAD", except_below=BRANCH_PREFIX)
            or suspect()
        )

    def hook_file(self, tree: Path) -> Path:
        return _hook_file(self.common_directory, tree, self.hooks_path)


def make_recipe(
    git: Git, common_directory: Path, commit: str, config: ProjectConfig, root: Path, includes: Includes
) -> Recipe:
    """`git` is in the user's checkout."""
    checkout = git.directory
    found = repository.settings(git, _SETTINGS)
    hooks_path = found.pop("core.hookspath", None)
    rules = [common_directory / "info/exclude", _personal_file(git, found.pop("core.excludesfile", None), "ignore")]
    hook = "".join(f"{key}={found.pop(key)}\n" for key in list(found) if key.startswith("hook."))
    if os.access(hook_file := _hook_file(common_directory, checkout, hooks_path), os.X_OK):
        hook += _text(hook_file) or "a program"
    sparse = ""
    if found.get("core.sparsecheckout", "").lower() in ("true", "yes", "on", "1"):
        sparse = _text(checkout_git_directory(checkout, common_directory) / "info/sparse-checkout")
    layout = Layout(
        root=root,
        settings=_DEFAULTS | found,
        sparse=sparse,
        attributes=_text(common_directory / "info/attributes"),
        personal_attributes=_text(_personal_file(git, found.get("core.attributesfile"), "attributes")),
        umask=_UMASK,
        skip_lfs=config.skip_lfs,
    )
    index = checkout_git_directory(checkout, common_directory) / "index"
    included = includes.find(git, hooks_path, rules, index) if (checkout / ".git").exists() else Included({}, [])
    digest = hashlib.sha256(hook.encode(errors="replace")).hexdigest()[:16] if hook else ""
    return Recipe(git, common_directory, checkout, commit, config, layout, included, digest, hooks_path)


def checkout_git_directory(checkout: Path, common_directory: Path) -> Path:
    return worktrees.git_directory_of(checkout) or common_directory


def worktrees_root(checkout: Path, config: ProjectConfig, default: str) -> Path:
    return Path(os.path.realpath(checkout / os.path.expanduser(config.worktrees_dir or default)))


def make_root(recipe: Recipe) -> None:
    """Create the folder for worktrees. Inside the checkout it ignores itself, and so must hold nothing else."""
    root, marker = recipe.layout.root, recipe.layout.root / ".gitignore"
    inside = root.is_relative_to(recipe.checkout) and not root.is_relative_to(recipe.common_directory)
    root.mkdir(parents=True, exist_ok=True)
    if not inside or "*" in _text(marker).split():
        return
    with worktrees.repository_lock(recipe.common_directory):
        if "*" in _text(marker).split():
            return
        if all(map(_is_ours, root.iterdir())):  # `git clean` deletes the marker, and leaves the worktrees
            write_atomically(marker, "# Minionry's worktrees\n*\n")
        elif root == recipe.checkout or not repository.ignored(recipe.git, [str(root.relative_to(recipe.checkout))]):
            raise MinionryError(
                f"worktrees_dir names {root}, which already holds other files",
                f'in {PROJECT_CONFIG}, name a folder of its own, such as ".minionry/worktrees"',
                Fault.INVALID,
            )


def _is_ours(path: Path) -> bool:
    named = path.name in (NEARBY_TRASH, "..gitignore.new") or path.name.startswith((".minionry-scrap-", ".seed-"))
    return named or (is_id(path.name) and path.is_dir())


def _personal_file(git: Git, configured: str | None, name: str) -> Path:
    """Where git finds the user's own ignore rules or attributes."""
    home = git.environment.get("HOME", "/")
    if configured is None:
        return Path(git.environment.get("XDG_CONFIG_HOME") or f"{home}/.config", "git", name)
    return git.directory / re.sub("^~(?=/)", lambda _: home, configured)


def _hook_file(common_directory: Path, tree: Path, hooks_path: str | None) -> Path:
    return (tree / os.path.expanduser(hooks_path) if hooks_path else common_directory / "hooks") / "post-checkout"


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
