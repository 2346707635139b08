"""MkDocs hooks that bring the README, the examples and a generated reference into the site."""

import ast
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
# The reference groups the public names by the module that they come from.
SECTIONS = {
    "Keys": ("keys",),
    "Continuous samplers": ("continuous",),
    "Discrete samplers": ("discrete",),
    "Multivariate samplers": ("multivariate",),
    "Truncated laws": ("truncation",),
    "Orders and picks": ("orders", "picks"),
    "Brownian paths": ("paths",),
    "Quasi-random points": ("quasirandom",),
    "Acceleration and backends": ("acceleration", "backends"),
    "Block functions": ("blocks",),
}


def _section_of(module: str) -> str:
    """The innermost part of a module's name that a section lists."""
    parts = reversed(module.split("."))
    return next(title for part in parts for title, rooms in SECTIONS.items() if part in rooms)


def _reference() -> str:
    imports = ast.parse((ROOT / "keyrng/__init__.py").read_text()).body
    origins = {
        alias.name: _section_of(statement.module)
        for statement in imports
        if isinstance(statement, ast.ImportFrom) and statement.module.startswith("keyrng.")
        for alias in statement.names
        if alias.asname is None
    }
    lines = ["# keyrng", "The examples assume that `jax`, `jnp`, `np` and `keyrng` are imported."]
    for title in SECTIONS:
        names = sorted((name for name in origins if origins[name] == title), key=str.lower)
        lines += [f"## {title}", *(f"::: keyrng.{name}" for name in names)]
    return "\n\n".join(lines)


def _compat_reference() -> str:
    runtimes = sorted(path.stem for path in (ROOT / "keyrng/compat").glob("[a-z]*"))
    options = "\n    options: {heading_level: 2}"
    entries = [f"::: keyrng.compat.{name}{options}" for name in (*runtimes, "Seed")]
    return "\n\n".join(["# keyrng.compat", *entries])


def on_files(files: Files, config: Any) -> Files:
    pages = {
        "index.md": (ROOT / "README.md").read_text(),
        "CONTRIBUTING.md": (ROOT / "CONTRIBUTING.md").read_text(),
        "CHANGELOG.md": (ROOT / "CHANGELOG.md").read_text(),
        "reference.md": _reference(),
        "reference-compat.md": _compat_reference(),
    }
    for name, text in pages.items():
        files.append(File.generated(config, name, content=text))
    for path in (ROOT / "LICENSE", *ROOT.glob("keyrng/**/LICENSE*"), *ROOT.glob("examples/*.*")):
        name = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """In the site, the repository's root and docs/ are one folder."""
    return markdown.replace("](docs/", "](").replace("](../", "](")
