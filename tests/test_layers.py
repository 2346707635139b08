"""The package shows only what users import, and each layer imports only those below it."""

import ast

from tests.support import ROOT

PACKAGE = ROOT / "keyrng"
LAYERS = [
    "version",
    "jax_support",
    "numerics",
    "arguments",
    "generators",
    "laws",
    "backends",
    "keys",
    "samplers",
    "picks",
    "quasirandom",
    "acceleration",
    "cli",
]


def contents(folder):
    return {path.name for path in folder.iterdir()} - {"__pycache__"}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(module):
    """The layer that a dotted name in keyrng needs. Public names are for the commands alone."""
    _, room, *rest = [*module.split("."), ""]
    if room == "_src":
        return rest[0]
    return {"_philox_keys": "keys", "compat": "compat"}.get(room, "cli")


def test_the_package_shows_only_what_users_import():
    public = {"__init__.py", "__main__.py", "_philox_keys.py", "_src", "compat", "py.typed"}
    assert contents(PACKAGE) == public
    assert {name.removesuffix(".py") for name in contents(PACKAGE / "_src")} == {
        *LAYERS,
        "__init__",
    }


def test_no_layer_imports_one_above_it():
    for path in PACKAGE.glob("_src/*/**/*.py"):
        allowed = LAYERS[: LAYERS.index(path.relative_to(PACKAGE).parts[1]) + 1]
        for module in imported_modules(path):
            if module.partition(".")[0] == "keyrng":
                assert layer_of(module) in allowed, f"{path} imports {module}"
