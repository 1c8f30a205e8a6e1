"""What counts as evidence that a file's `safe` can be trusted."""

import numpy as np
import pytest
import torch

from training.export.verification import distrust, upper_bound
from training.rl.episodes import Episodes


def episodes(*costs):
    cost = torch.tensor([[float(mark == "x") for mark in one] for one in costs]).T
    return Episodes({}, cost[..., None], cost, torch.ones_like(cost, dtype=torch.bool))


def test_a_robot_that_grazes_an_edge_has_entered_once():
    played = episodes("....xx.x..x....x", "xx..............")
    assert played.approaches(3) == [(range(2, 5), 0), (range(13, 16), 0)]


def test_clear_windows_are_distinct_and_clear():
    assert sorted(episodes("....x.....").clear_windows(3, 100)) == [(1, 0), (6, 0), (7, 0)]


@pytest.mark.parametrize(("rate", "trials"), [(0.02, 45), (0.1, 20), (0.3, 200)])
def test_the_bound_covers_the_true_rate(rate, trials):
    counts = np.random.default_rng(0).binomial(trials, rate, 4000)
    assert np.mean([upper_bound(count, trials) >= rate for count in counts]) > 0.94
    assert upper_bound(rate * trials, trials) < rate + 1 / trials**0.5


@pytest.mark.parametrize(
    ("entries", "missed", "safe", "cause"),
    [
        (45, 0, 0.9, ""),
        (45, 0, 0.0, "only 0% of clear ways"),
        (0, 0, 0.9, "only 0 separate hazards"),
        (10, 0, 0.9, "only 10 separate hazards"),
        (200, 30, 0.9, "miss 15%"),
    ],
)
def test_trust_needs_hazards_met_and_safe_verdicts(entries, missed, safe, cause):
    rates = {"hazard_entries": entries, "miss_rate": missed / max(entries, 1), "safe_rate": safe}
    doubt = distrust(rates | {"miss_rate_bound": upper_bound(missed, entries)})
    assert cause in doubt if cause else doubt is None
