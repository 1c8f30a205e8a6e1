"""The time and memory of `training fit`, on a log of the example robot and on ten times as much."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from common import ROOT, save

from bridge.launch import command


def fit(minutes: int, folder: Path) -> dict:
    log = folder / f"{minutes}.mcap"
    subprocess.run([sys.executable, ROOT / "examples/rover_log.py", log, str(minutes)], check=True)
    arguments = [*command("training"), "fit", log, "-o", log.with_suffix(".onnx")]
    _, status, usage = os.wait4(subprocess.Popen(arguments, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("training fit failed")
    return {
        "log_minutes": minutes,
        "log_mb": round(log.stat().st_size / 1e6),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime),
        "peak_mb": round(usage.ru_maxrss * 1024 / 1e6),
    }


def main(minutes: int = 20) -> None:
    with TemporaryDirectory() as folder:
        short, long = (fit(length, Path(folder)) for length in (minutes, 10 * minutes))
    save("fit-scaling", {"short": short, "long": long})


if __name__ == "__main__":
    tyro.cli(main)
