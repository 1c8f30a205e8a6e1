"""A name for the code that trains. Unlike a commit, it sees edits and survives installation."""

import hashlib
from functools import cache
from pathlib import Path

from sim import plugins

_ROOT = Path(__file__).parents[2]
_SOURCES = ("training/**/*.py", "models_export/safety/*.py", "sim/**/*.py", "sim/assets/*.xml")


@cache
def revision(*names: str) -> str:
    """Hash the training code, and the module of each of these names that is a user's plugin."""
    paths = sorted(path for pattern in _SOURCES for path in _ROOT.glob(pattern))
    paths += [plugins.source(name) for name in names if plugins.is_plugin(name)]
    text = "\0".join(path.read_text(encoding="utf-8") for path in paths)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
