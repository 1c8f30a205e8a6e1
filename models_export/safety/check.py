"""Checks: the risk of actions, or of a subgoal, that a client asks about."""

from typing import NamedTuple

import torch
from torch import Tensor

from models_export.safety.imagination import play
from models_export.safety.interfaces import Belief, Candidates, Rollout
from models_export.safety.verify import RiskEvaluator


class Findings(NamedTuple):
    """What was imagined for each of the H periods of the horizon."""

    path: Tensor
    """(H, 2)"""
    log_odds: Tensor
    """(H,)"""
    uncertainty: Tensor
    """(H,)"""
    creeping: Tensor
    """(H,)"""


def check_actions(evaluate: RiskEvaluator, belief: Belief, actions: Tensor) -> Findings:
    """Imagine (H, A) normalised actions."""
    return _assess(evaluate, belief, play(evaluate.dynamics, belief.state, actions[:, None]))


def check_subgoal(
    evaluate: RiskEvaluator, belief: Belief, pursuit: Candidates, subgoal: Tensor
) -> Findings:
    """Imagine the policy heading for a (1, 2) subgoal, for the whole horizon."""
    horizon = len(evaluate.margins)
    sensed = belief._replace(scene=evaluate.hazards.for_policy(belief.scene))
    rollout = pursuit.imagine(evaluate.dynamics, sensed, subgoal.expand(horizon, 1, 2), None)
    way = _assess(evaluate, belief, rollout)
    # A subgoal inside a hazard is unsafe even if the policy would stop short of it.
    there = _assess(evaluate, belief, rollout.placed(subgoal[None, None]))
    last = torch.arange(horizon) == horizon - 1
    log_odds = torch.where(last, torch.maximum(way.log_odds, there.log_odds), way.log_odds)
    uncertainty = torch.maximum(way.uncertainty, there.uncertainty)
    return Findings(way.path, log_odds, uncertainty, way.creeping)


def _assess(evaluate: RiskEvaluator, belief: Belief, rollout: Rollout) -> Findings:
    found = evaluate.log_odds(belief.scene, rollout), *evaluate.uncertainty(belief.scene, rollout)
    return Findings(rollout.paths.mean(dim=1)[:, 0], *(one[:, 0] for one in found))
