"""What the manual quotes and links to exists."""

import io
import json
import re
import shlex
import subprocess
import tomllib
from contextlib import redirect_stderr, redirect_stdout
from urllib.parse import unquote, urlsplit

import pytest

from minionry import config
from minionry.cli.command import COMMANDS
from minionry.cli.parsing import GROUPS, find_command, parse, summaries
from minionry.minions import roles
from minionry.workflows import reading
from tests.docs import pages
from tests.support.machine import need
from tests.support.user import write

each_page = pytest.mark.parametrize("page", pages.PAGES, ids=pages.name_of)
WORDS = r"""(?:"[^"]*"|'[^']*'|\[[^]]*]|\\.|[^\n"'#|;&<>()\\])*"""


def each_block(*languages):
    return pytest.mark.parametrize("block", pages.blocks(*languages), ids=str)


def commands(text):
    """The words after each `minionry` that starts a command, or that a command's name follows."""
    text = text.replace("\\\n", " ")
    for found in re.finditer(rf"(?<![\w/.-])minionry(?= ({WORDS}))", text):
        words = shlex.split(found[1])
        starts = re.search(r"(^|[\n(|;&])\s*(\w+=\S* +)*$", text[: found.start()])
        if words and (starts or words[0] in GROUPS):
            yield words


def unprefixed(code):
    """`workspace remove NAME` and `land --undo` are commands too."""
    first, second, *_ = [*code.split(), "", ""]
    find_command([first])
    return first in GROUPS and (second in summaries(first) or (first in COMMANDS and second.startswith("--")))


def fault(words, whole):
    """What the parser has against the words. In running text they need not be `whole`, and may be a synopsis."""
    if not whole:
        words = [word for word in (word.strip("[]") for word in words) if word not in ("|", "...")]
    name, rest = find_command(words)
    if name is None:
        known = rest in ([], ["COMMAND"]) or (len(rest) == 1 and rest[0] in GROUPS)
        return None if known and (not whole or {"--help", "--version"} & set(words)) else "no such command"
    for names, declared in COMMANDS[name][1]:
        example = next(iter(declared.get("choices", ["1"])))
        rest = [
            example if word.isupper() and (before in names or (names[0][0] != "-" and "choices" in declared)) else word
            for before, word in zip(["", *rest], rest, strict=False)
        ]
    with redirect_stderr(io.StringIO()) as said, redirect_stdout(io.StringIO()):
        try:
            parse(name, rest)
        except SystemExit as ending:
            problem = said.getvalue().rpartition("error: ")[2].strip() if ending.code else None
        else:
            return None
    if problem and not whole and (missing := re.search("are required: ([^,]+)", problem)):
        return fault([*words, *[missing[1]] * missing[1].startswith("--"), "X"], whole)
    return problem


@each_page
def test_every_quoted_command_parses(page):
    codes = [span.content for span in pages.spans(page) if span.type == "code_inline"]
    codes = [*(f"minionry {code}" if unprefixed(code) else code for code in codes), *pages.table_commands(page)]
    quoted = [(words, False) for code in codes for words in commands(code)]
    for block in pages.blocks(*pages.SHELLS):
        quoted += [(words, True) for words in commands(block.text) if block.page == pages.name_of(page)]
    assert {shlex.join(words): found for words, whole in quoted if (found := fault(words, whole))} == {}


@pytest.mark.parametrize(
    "text",
    ["minionry lnad x", 'cd "$(minionry workspace nwe)"', "minionry run --nope", "A=1 minionry run --permissions some"],
)
def test_a_wrong_command_would_be_noticed(text):
    assert fault(*commands(text), whole=False)


@each_page
def test_every_relative_link_and_anchor_resolves(page):
    broken = []
    for link in filter(None, (span.attrs.get("href") or span.attrs.get("src") for span in pages.spans(page))):
        if not (parts := urlsplit(link)).scheme:
            target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
            has_anchor = parts.fragment and target.suffix == ".md"
            if not target.exists() or (has_anchor and unquote(parts.fragment) not in pages.anchors(target)):
                broken.append(link)
    assert broken == []


@each_block("toml")
def test_a_toml_block_is_one_of_the_two_config_files(block, tmp_path):
    write(tmp_path, {config.PROJECT_CONFIG: block.text})
    if tomllib.loads(block.text).keys() & config.ProjectConfig.model_fields.keys():
        config.project_config(tmp_path)
    else:
        config.user_config(str(tmp_path / config.PROJECT_CONFIG))


@each_block("json")
def test_a_json_block_is_json_and_a_workflow_is_valid(block):
    if "tasks" in json.loads(block.text):
        assert (found := reading.read_text(block.text)).require() and found.notes == []


@each_block("markdown")
def test_a_markdown_block_is_a_role(block, tmp_path):
    write(tmp_path, {"role.md": block.text})
    assert roles.load(tmp_path / "role.md").instructions


@each_block("python", "js")
def test_a_program_has_no_syntax_error(block):
    if block.language == "python":
        compile(block.text, str(block), "exec")
    else:
        subprocess.run([need("node"), "--check", "--input-type=module"], input=block.text, text=True, check=True)
