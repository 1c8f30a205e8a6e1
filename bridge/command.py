"""What the three commands share: one-line errors, reports, and a check for optional installs."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from bridge.errors import ForestallError

_EXTRAS = {
    "sim": ("mujoco", "gymnasium", "imageio", "matplotlib"),
    "train": ("mujoco", "torch", "onnxscript", "tensorboard"),
    "sweep": ("ray",),
    "safety-gymnasium": ("safety_gymnasium",),
}


def require_extra(extra: str) -> None:
    """Raise unless the extra is installed. On the wrong Python pip installs none of it."""
    install = f"pip install '.[{extra}]' in the Forestall checkout"
    wants_310 = extra == "safety-gymnasium"
    if wants_310 != (sys.version_info[:2] == (3, 10)):
        python = "Python 3.10" if wants_310 else "Python 3.11 or newer"
        raise ForestallError(f"this needs the [{extra}] extra on {python}: there, run {install}")
    if not all(find_spec(module) for module in _EXTRAS[extra]):
        raise ForestallError(f"this needs the [{extra}] extra: run {install}")


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with one line and a non-zero status where a traceback would not help."""
    try:
        yield
    except (ForestallError, OSError) as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
    except KeyboardInterrupt:
        sys.exit(130)


def print_report(report: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(report))
        return
    width = max(map(len, report))
    for key, value in report.items():
        for row in (value if isinstance(value, list) else [value]) or ["-"]:
            text = ", ".join(f"{k} {v}" for k, v in row.items()) if isinstance(row, dict) else row
            print(f"{key:{width}}  {text}")
            key = ""
