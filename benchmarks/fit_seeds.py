"""`training fit` on one ordinary log, with many seeds: none may fail in its export."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from common import ROOT, save

from bridge.launch import command


def main(seeds: int = 20, minutes: int = 10, updates: int = 1000) -> None:
    """The log is the example rover's. Ties in the search do not depend on long training."""
    errors, seconds, trusted = [], [], 0
    with TemporaryDirectory() as folder:
        log, guard = Path(folder) / "rover.mcap", Path(folder) / "guard.onnx"
        subprocess.run(
            [sys.executable, ROOT / "examples/rover_log.py", log, str(minutes)], check=True
        )
        for seed in range(seeds):
            options = f"fit {log} -o {guard} --seed {seed} --updates {updates} --json".split()
            start = time.monotonic()
            result = subprocess.run(
                [*command("training"), *options], capture_output=True, text=True
            )
            seconds.append(round(time.monotonic() - start))
            if result.returncode:
                errors.append(f"seed {seed}: {result.stderr.strip()}")
            else:
                trusted += json.loads(result.stdout)["trusted"]
    about = {"seeds": seeds, "log_minutes": minutes, "updates": updates}
    save(
        "fit-seeds",
        about | {"failed": len(errors), "trusted": trusted, "errors": errors, "seconds": seconds},
    )


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
