"""The packages depend on each other as `docs/architecture.md` says."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from support import ROOT

PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("bert_data/**/*.py")
}
TREES = {module: ast.parse(path.read_text()) for module, path in PATHS.items()}
# These two are the ways in, and so stand below every package.
ENTRANCES = {"bert_data", "bert_data.__main__"}


def imports_in(tree, package):
    """The modules of ours that some code imports: anywhere, in any form, or by a string."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            members = (f"{base}.{alias.name}" for alias in node.names)
            names.update(member if member in PATHS else base for member in members)
        elif isinstance(node, ast.Constant) and str(node.value).startswith("bert_data."):
            names.add(node.value)
        elif isinstance(node, ast.JoinedStr) and (start := ast.unparse(node)[2:].split("{")[0]):
            names.update([start.rstrip(".")] if start.startswith("bert_data.") else [])
    return names & PATHS.keys()


def imports_of(module):
    package = module if PATHS[module].name == "__init__.py" else module.rpartition(".")[0]
    return imports_in(TREES[module], package) - {module}


@pytest.mark.parametrize(
    "code",
    [
        "import bert_data.cli.main",
        "import bert_data.cli.main as entry",
        "from bert_data.cli.main import main",
        "from bert_data.cli import main",
        "from ..cli import main",
        "from ..cli.main import start",
        "def later():\n    from bert_data.cli import main",
        "if TYPE_CHECKING:\n    from bert_data.cli.main import main",
        "import_module('bert_data.cli.main')",
        "import_module(f'bert_data.cli.main.{name}')",
    ],
)
def test_every_form_of_import_is_seen(code):
    assert imports_in(ast.parse(code), "bert_data.store") == {"bert_data.cli.main"}


def test_imports_point_up_the_list_of_packages():
    order = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "architecture.md").read_text(), re.M)
    assert set(order) == {path.parent.name for path in ROOT.glob("bert_data/*/__init__.py")}

    def level(module):
        if module in ENTRANCES:
            return len(order)
        package = module.split(".")[1]
        return order.index(package) if package in order else -1

    pairs = ((module, imported) for module in PATHS for imported in imports_of(module))
    assert [
        (module, imported) for module, imported in pairs if level(imported) > level(module)
    ] == []


def test_no_modules_import_each_other():
    graph = {module: imports_of(module) for module in PATHS}
    assert len(list(TopologicalSorter(graph).static_order())) == len(PATHS)
