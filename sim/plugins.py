"""A user's own task, algorithm or controller, named as `my_package.module:function`."""

import re
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bridge.errors import ForestallError

_NAME = re.compile(r"(?P<module>\w+(\.\w+)*):\w+")


def is_plugin(name: str) -> bool:
    return ":" in name


def make(name: str, kind: Any, advice: str) -> Any:
    """Call the function. An error in the user's own code keeps its traceback."""
    if not (match := _NAME.fullmatch(name)) or match["module"].endswith(".py"):
        raise ForestallError(f"{name!r} is not a name like my_package.module:function")
    # Last, so that nothing in the working directory can take the place of an installed package.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        module = resolve_name(f"{match['module']}:")
    except ModuleNotFoundError as error:
        raise ForestallError(f"cannot import {name}: {error}") from None
    if not callable(function := getattr(module, name.partition(":")[2], None)):
        raise ForestallError(f"there is no function {name}")
    if not isinstance(made := function(), kind):
        raise ForestallError(f"{name} must return {advice}, not {type(made).__name__}")
    return made


def source(name: str) -> Path:
    """The file of a plugin that has been made."""
    return Path(sys.modules[name.partition(":")[0]].__file__ or "")
