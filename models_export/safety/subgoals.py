"""Search among subgoals, for a robot that only its own low-level policy can move."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from models_export.safety import frames
from models_export.safety.imagination import steer
from models_export.safety.interfaces import (
    Belief,
    Candidates,
    Dynamics,
    Precedent,
    Proposal,
    Rollout,
    Trial,
)

_TURNS = (8, 16, 26, 38, 52, 70, 95, 130)
"""Degrees from a risky subgoal, to either side, at which others are tried."""
_SMALL_TURN = math.radians(25)
"""A turn below this only trims the course, and takes no side."""
_DISLOYALTY = math.radians(60)
"""Added to a turn to the other side than the last, so as not to dither."""
_RISKY = 20.0
"""Added to the score of a course that meets a hazard. It is more than any turn."""

Pursuit = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""From a scene, (N, S) states, (N, 3) poses and (N, 2) subgoals to (N, A) actions."""


class Subgoals(Candidates):
    """The proposed subgoal, a fan of other directions, and standing still. The least turn wins."""

    size, keeping = 2, 1
    turns: Tensor
    sides: Tensor
    prices: Tensor

    def __init__(self, pursue: Pursuit, steps: int, distance: float) -> None:
        """The fan lies `distance` metres away, so that the robot keeps its speed."""
        super().__init__()
        self.pursue, self.steps, self.distance = pursue, steps, distance
        degrees = [0, *(side * turn for turn in _TURNS for side in (1, -1)), 180]
        turns, zero = torch.tensor(degrees, dtype=torch.float32).deg2rad(), torch.zeros(1)
        self.register_buffer("turns", turns[:, None])
        self.register_buffer(
            "sides", torch.cat([zero, turns.sign() * (turns.abs() > _SMALL_TURN), zero])
        )
        # Standing still comes last: it is usually safe, and would win every search.
        prices = torch.cat([zero - 1, turns.abs() + 1e-2 * (turns < 0), zero + 2 * math.pi])
        self.register_buffer("prices", prices)

    def imagine(
        self, dynamics: Dynamics, belief: Belief, commands: Tensor, braking: Tensor | None
    ) -> Rollout:
        def control(states: Tensor, poses: Tensor, subgoals: Tensor) -> Tensor:
            return self.pursue(belief.scene, states, poses, subgoals)

        return steer(dynamics, belief.state, commands, braking, control)

    def course(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        return proposal.target.expand(self.steps, -1, -1)

    def sample(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        return self.fan(proposal.target).expand(self.steps, -1, -1)

    def score(
        self, trial: Trial, proposal: Proposal, precedent: Precedent
    ) -> tuple[Tensor, Tensor]:
        ahead, last = proposal.target, precedent.commands[:1]
        side = frames.cross(ahead, last) / (frames.length(ahead) * frames.length(last))
        side = precedent.intervened * side * (side.abs() > math.sin(_SMALL_TURN))
        return self.rank(trial.costs.sum(dim=0)[None], side)[0], torch.zeros(1)

    def fan(self, subgoals: Tensor) -> Tensor:
        """Return the (robots, choices, 2) alternatives to (robots, 2) subgoals, these first."""
        subgoals = subgoals[:, None]
        ahead = self.distance * subgoals / frames.length(subgoals)
        fan = frames.rotate(ahead, self.turns.cos(), self.turns.sin())
        return torch.cat([subgoals, fan, torch.zeros_like(subgoals)], dim=1)

    def rank(self, violations: Tensor, sides: Tensor) -> Tensor:
        """Score (robots, choices) violations, given the (robots, 1) signs of the last detours."""
        prices = self.prices + _DISLOYALTY * (self.sides * sides < 0)
        # Among equally risky ones, standing still is best.
        return torch.where(violations > 0, _RISKY + violations - 0.01 * prices, prices)

    def heading(self, commands: Tensor, path: Tensor) -> Tensor:
        return commands[:1]

    def carry_over(self, commands: Tensor, motion: Tensor) -> Tensor:
        return frames.to_local(motion, commands)
