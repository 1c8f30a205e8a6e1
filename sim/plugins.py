"""A user's own task, algorithm or controller, named as `my_package.module:function`."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bridge.errors import ForestallError

_NAME = re.compile(r"(?P<module>\w+(\.\w+)*):\w+")


def is_plugin(name: str) -> bool:
    return ":" in name and not name.lower().endswith(".toml")


def make(name: str, kind: Any, advice: str) -> Any:
    """Import and call the named function. An error in the user's code keeps its traceback."""
    if not (match := _NAME.fullmatch(name)) or match["module"].endswith(".py"):
        raise ForestallError(f"{name!r} is not a name like my_package.module:function")
    # Last, so that nothing in the working directory can take the place of an installed package.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    if _RunFolderBan not in sys.meta_path:
        sys.meta_path.insert(0, _RunFolderBan)
    try:
        module = resolve_name(f"{match['module']}:")
    except ImportError as error:
        _refuse_shadowed(error.name or "")
        if not isinstance(error, ModuleNotFoundError):
            raise
        raise ForestallError(f"cannot import {name}: {error}") from None
    if not callable(function := getattr(module, name.partition(":")[2], None)):
        _refuse_shadowed(match["module"])
        raise ForestallError(f"there is no function {name}")
    if not isinstance(made := function(), kind):
        raise ForestallError(f"{name} must return {advice}, not {type(made).__name__}")
    return made


def source(name: str) -> Path:
    """Return the source file of a plugin that `make` has already imported."""
    return Path(sys.modules[name.partition(":")[0]].__file__ or "")


def enclosing_run(path: Path) -> Path | None:
    """Return the run folder that holds this path, if one does."""
    for folder in (path, *path.absolute().parents, *path.resolve().parents):
        with suppress(OSError, RecursionError, TypeError, ValueError):
            if "algorithm" in json.loads((folder / "run.json").read_bytes()):
                return folder
    return None


class _RunFolderBan:
    """An import hook that refuses code inside a run folder, which people share as mere data."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and (run := enclosing_run(Path(spec.origin))):
            raise ForestallError(
                f"{spec.origin} is inside the run folder {run}, from which no code is imported; "
                "if you trust it, move it out"
            )


def _refuse_shadowed(module: str) -> None:
    """Raise if the working directory has code that an installed package of its name hides."""
    top = module.partition(".")[0]
    ours, installed = PathFinder.find_spec(top, [str(Path.cwd())]), sys.modules.get(top)
    if ours and installed and installed.__spec__ and installed.__spec__.origin != ours.origin:
        raise ForestallError(
            f"your {top!r} in {Path.cwd()} is hidden by the installed package of that name "
            f"({installed.__spec__.origin}); rename yours"
        ) from None
