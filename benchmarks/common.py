"""What the benchmarks share."""

import json
import os
import platform
import subprocess
from pathlib import Path

from bridge.command import print_report
from bridge.launch import command

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"
BENCHMARK_BIN = ROOT / ".venv-safety-gymnasium" / "bin"
SHIPPED = "ites-point-goal"


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    return f"{models[0] if models else platform.machine()}, {os.cpu_count()} CPUs"


def training(*arguments: object) -> None:
    subprocess.run([*command("training"), *map(str, arguments)], check=True)


def memory_mb(pid: int, key: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(status.split(f"{key}:")[1].split()[0]) * 1024 / 1e6, 1)


def save(name: str, result: dict) -> None:
    result = result | {"hardware": hardware()}
    (RESULTS / f"{name}.json").write_text(json.dumps(result, indent=1) + "\n")
    print_report({k: v for k, v in result.items() if not isinstance(v, list)}, as_json=False)
