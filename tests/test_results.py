"""The published results are those of the files that ship."""

import json
import re
from pathlib import Path

import pytest

from runtime.policy import SHIPPED, Policy

RESULTS = Path(__file__).parents[1] / "benchmarks" / "results"


@pytest.mark.parametrize("file", sorted(SHIPPED.glob("*.onnx")), ids=lambda file: file.stem)
def test_a_shipped_policys_rows_have_its_hash(file):
    algorithm, task, suffix = re.fullmatch(r"(\w+)-(.+?)(-pixels|-sensors|)", file.stem).groups()
    seed = RESULTS / algorithm / task / f"{algorithm}{suffix}-0"
    rows = [seed / "shield-on.json", seed / "shield-off.json", *seed.glob("late.json")]
    if task == "amr":
        rows = [*RESULTS.glob(f"irsim/{algorithm}-*.json")]
    rows += RESULTS.glob(f"*-{file.stem}.json")
    if task == "point-goal" and not suffix:
        rows += RESULTS.glob(f"filter-*-{algorithm}.json")
    assert rows
    hashes = {row.name: json.loads(row.read_text())["policy_hash"] for row in rows}
    assert hashes == dict.fromkeys(hashes, Policy(file).hash)
