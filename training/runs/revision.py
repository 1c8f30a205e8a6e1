"""A name for the code that trains. Unlike a commit, it sees edits and survives installation."""

import hashlib
from functools import cache
from pathlib import Path

from sim import plugins
from sim.tasks import is_robot_file

_ROOT = Path(__file__).parents[2]
_SOURCES = ("training/**/*.py", "models_export/safety/**/*.py", "sim/**/*.py", "sim/assets/*.xml")


@cache
def revision(*names: str) -> str:
    """Hash the training code, and each of these names that is a user's module or robot file."""
    paths = sorted(path for pattern in _SOURCES for path in _ROOT.glob(pattern))
    paths += [plugins.source(name) for name in names if plugins.is_plugin(name)]
    paths += [Path(name) for name in names if is_robot_file(name)]
    text = "\0".join(path.read_text(encoding="utf-8") for path in paths)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
