"""The tables in docs/architecture.md agree with the source."""

import ast
import re

from tests.docs.pages import ROOT

SOURCE = ROOT / "src/minionry"
LAYOUT = (ROOT / "docs/architecture.md").read_text().partition("## Layout")[2].partition("\n## ")[0]
LAYERS = re.findall(r"^\| `(\w+)` \|", LAYOUT, re.MULTILINE)
FILES = [file for file in SOURCE.rglob("*.py") if not (file.parent == SOURCE and file.name.startswith("__"))]


def layer_of(file):
    return file.relative_to(SOURCE).parts[0].removesuffix(".py")


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (start + alias.name for alias in node.names)


def test_every_package_and_module_has_a_row():
    assert sorted(LAYERS) == sorted({layer_of(file) for file in FILES})


def test_each_uses_only_those_below_it():
    upward = []
    for file in FILES:
        above = tuple(f"minionry.{layer}." for layer in LAYERS[: LAYERS.index(layer_of(file))])
        upward += [(str(file.relative_to(SOURCE)), name) for name in imported_by(file) if f"{name}.".startswith(above)]
    assert upward == []
