"""The sampler of the recipe in docs/architecture.md, so that the recipe passes the whole suite."""

import dataclasses
import re
import types

from tests.support import ROOT

_PAGE = ROOT / "docs/architecture.md"
_recipe = _PAGE.read_text().partition("## Adding a sampler")[2]
_module = types.ModuleType(__name__)
exec(
    "\n".join(re.findall(r"^```python\n(.*?)^```", _recipe, re.DOTALL | re.MULTILINE)),
    vars(_module),
)

SAMPLERS = [
    dataclasses.replace(sampler, module=_module, manual=_PAGE) for sampler in _module.SAMPLERS
]
