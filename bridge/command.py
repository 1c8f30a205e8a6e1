"""What the three commands share: one-line errors, and a check for optional installs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from bridge.errors import ForestallError

_EXTRAS = {
    "sim": ("mujoco", "gymnasium", "imageio"),
    "train": ("mujoco", "torch", "onnxscript", "tensorboard"),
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
