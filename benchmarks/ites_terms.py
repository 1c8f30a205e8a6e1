"""What each of ITES's safety terms does by itself, on `point-goal`, with no shield at all.

Weights are tried on one seed, and the best are then run on the three that are reported. A score is
that of the last evaluation in training: 64 episodes in our simulator, without exploration noise.
What has been measured is not run again.
"""

import json
from fnmatch import fnmatch

import numpy as np
import tyro
from common import RESULTS, ROOT, hardware, training

from training.runs.curves import EVALUATION, read_rows

FILE = RESULTS / "ites-terms.json"
STEPS, TUNING_SEED, SEEDS = 640_000, 100, (0, 1, 2)
OPTIONS = {
    "subgoal": "--safety.subgoal-weight {}",
    # Without the outer ring of feelers, the low level would sense a hazard too late to avoid it.
    "imagination": "--safety.imagination-weight {} --low-feelers 0.3 0.6",
    "penalty": "--safety.cost-penalty {}",
}
TRIED = [
    "none",
    *(f"subgoal={weight}" for weight in (0.1, 0.5, 2)),
    *(f"imagination={weight}" for weight in (0.05, 0.3, 1, 3)),
]
REPORTED = [
    *("none", "subgoal=0.5", "imagination=3", "subgoal=0.5,imagination=0.3"),
    *("subgoal=0.1,penalty=0.12", "subgoal=0.1,penalty=0.12,imagination=0.05"),
]


def measure(terms: str, seed: int) -> dict:
    weights = (term.split("=") for term in terms.split(",") if term != "none")
    options = " ".join(OPTIONS[name].format(weight) for name, weight in weights)
    run = ROOT / "runs" / "terms" / f"{terms}-{seed}"
    options += f" --task point-goal --seed {seed} --total-steps {STEPS} --evaluations 1"
    training("run", "hrac", *options.split(), "--out", run)
    last = read_rows(run)[-1]
    return {"return": last[EVALUATION[0]], "cost": last[EVALUATION[1]], "hardware": hardware()}


def stored() -> dict:
    return json.loads(FILE.read_text()) if FILE.exists() else {}


def main(only: str = "*") -> None:
    """`--only '*/100'` runs just the tuning."""
    rows = [*((terms, (TUNING_SEED,)) for terms in TRIED), *((terms, SEEDS) for terms in REPORTED)]
    for terms, seeds in rows:
        for seed in seeds:
            if fnmatch(key := f"{terms}/{seed}", only) and key not in stored():
                result = {key: measure(terms, seed)}
                FILE.write_text(json.dumps(stored() | result, indent=1) + "\n")
    for terms, seeds in rows:
        if found := [one for seed in seeds if (one := stored().get(f"{terms}/{seed}"))]:
            scores = np.array([[one["return"], one["cost"]] for one in found])
            spreads = scores.std(axis=0, ddof=min(1, len(found) - 1))
            cells = (f"{m:.1f} ± {s:.1f}" for m, s in zip(scores.mean(0), spreads, strict=True))
            print(terms, f"{len(found)} of seeds {seeds}", *cells, sep=" | ")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
