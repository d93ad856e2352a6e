"""Imports point one way. Type-checking imports count too."""

import ast
from pathlib import Path

import pytest

import nearkin

ROOT = Path(nearkin.__file__).parent
FACES = {"cli", "page", "plot", "sklearn", "__init__", "__main__"}
LAYERS = [{"tables", "search"}, {"space"}, {"answers"}, {"learn"}, {"model"}, {"jobs"}, FACES]


def height(part):
    """The ground is 0."""
    return next((place for place, layer in enumerate(LAYERS, 1) if part in layer), 0)


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("nearkin."))


@pytest.mark.parametrize("part", sorted({path.relative_to(ROOT).parts[0] for path in ROOT.rglob("*.py")}))
def test_a_part_imports_only_from_below(part):
    own = part.removesuffix(".py")
    beside_too = own in FACES or not height(own)
    wrong = {
        (path.name, other)
        for path in ([ROOT / part] if part != own else (ROOT / part).rglob("*.py"))
        for other in imported_parts(path)
        if other != own and height(other) >= height(own) + beside_too
    }
    assert not wrong
