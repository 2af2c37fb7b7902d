"""pyproject.toml declares every package that the source imports."""

import ast
import re
import sys
import tomllib
from importlib import metadata

from tests.support.servers import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"].values()
REQUIREMENTS = [*PROJECT["dependencies"], *(line for extra in EXTRAS for line in extra)]
# FastMCP is installed by one name, and keeps its code in a distribution of another.
INSTALLED_BY = {"fastmcp-slim": "fastmcp"}


def normalised(requirement):
    return re.sub("[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imports(path):
    """The dotted names that a file imports, also inside its functions."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def distributions_by_module():
    """Goes by files, since several distributions put modules into the package `langgraph`."""
    found = {}
    for distribution in metadata.distributions():
        name = normalised(distribution.name)
        for stem in re.findall(r"^([\w/]+)\.py,", distribution.read_text("RECORD") or "", re.M):
            found[stem.removesuffix("/__init__").replace("/", ".")] = INSTALLED_BY.get(name, name)
    return found


def distribution_of(name, distributions):
    while name not in distributions and "." in name:
        name = name.rpartition(".")[0]
    # An extra that is not installed here is taken to be named after its module.
    return distributions.get(name, normalised(name))


def test_every_import_is_declared():
    declared, distributions = set(map(normalised, REQUIREMENTS)), distributions_by_module()
    undeclared = {
        f"{path.relative_to(ROOT)} imports {needed}"
        for path in (ROOT / "src").rglob("*.py")
        for name in imports(path)
        if name.partition(".")[0] not in {*sys.stdlib_module_names, "chat_agent"}
        and (needed := distribution_of(name, distributions)) not in declared
    }
    assert sorted(undeclared) == []
