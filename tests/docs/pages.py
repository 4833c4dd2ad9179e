"""The manual's pages, and the examples, commands and links in them.

Every shell block is run. A comment on the line above a block changes how:

    <!-- not run: it needs Docker -->               it is skipped, with that reason
    <!-- given: minionry workspace new auth -->     these commands run first

scenes.py holds the same for blocks whose set-up would clutter the page.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), ROOT / "vscode/README.md"]
SHELLS = ("sh", "bash", "shell")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str
    comment: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def spans(page):
    """Every piece of running text, such as a link or a bit of code."""
    return [child for token in tokens(page) for child in token.children or ()]


def blocks(*languages):
    found = []
    for page in PAGES:
        for before, token in zip([None, *tokens(page)], tokens(page), strict=False):
            if token.type == "fence" and (language := token.info.partition(" ")[0]) in languages:
                comment = re.fullmatch(r"<!--(.*)-->\s*", before.content if before else "", re.DOTALL)
                line = token.map[0] + 1
                found.append(Block(name_of(page), line, language, token.content, comment[1].strip() if comment else ""))
    return found


def table_commands(page):
    """In a table whose first heading is a command, such as `minionry minion`, each row's first cell goes on from it."""
    heading = None
    for row, cell, text in zip(tokens(page), tokens(page)[1:], tokens(page)[2:], strict=False):
        if row.type == "tr_open":
            codes = [child.content for child in text.children if child.type == "code_inline"]
            if cell.type == "th_open":
                heading = codes[0] if codes and codes[0].split()[0] == "minionry" else None
            elif heading:
                yield from (f"{heading} {code}" for code in codes)


def anchors(page):
    """As GitHub makes them."""
    found = set()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            title = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            found.add(next(each for each in (slug, *(f"{slug}-{n}" for n in range(1, 99))) if each not in found))
    return found
