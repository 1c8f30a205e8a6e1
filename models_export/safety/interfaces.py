"""What the safety layer asks of whoever uses it. The third interface is in hazards.py.

Shapes are written with T imagined control periods, M members of an ensemble, N rollouts, S numbers
in a state and A in an action. Actions are normalised to [-1, 1]. Positions are in metres, in the
frame that the robot has when its next action begins.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

Fields = Mapping[str, Tensor]
"""An observation's fields, each with a first dimension of one row for each robot."""
Scene = Any
"""What a hazard model has made of the sensors. It means something only to that model."""
Probe = Callable[[Tensor, float], Tensor]
"""From (K, 2) points and a berth in metres to (K,): 1 where a hazard is so near, and else 0."""


class Actuators(Protocol):
    """The robot's actions, as the models know them. Each tensor is (A,), and normalised."""

    rest: Tensor
    least_known: Tensor
    most_known: Tensor

    def normalize_action(self, actions: Tensor) -> Tensor: ...

    def denormalize_action(self, actions: Tensor) -> Tensor: ...


class Rollout(NamedTuple):
    """N imagined futures. All members get the same actions, as a stop plan is played blind."""

    actions: Tensor
    """(T, N, A)"""
    states: Tensor
    """(T, M, N, S), each after its action."""
    motions: Tensor
    """(T, M, N, 3): forward, leftward and turn in each period, in the robot's frame of then."""
    paths: Tensor
    """(T, M, N, 2)"""

    def poses(self) -> Tensor:
        """Return (T, M, N, 3): the positions, with the yaws."""
        return torch.cat([self.paths, self.motions[..., 2:].cumsum(dim=0)], dim=-1)

    def placed(self, points: Tensor) -> "Rollout":
        """Return a rollout of one period that rests at (1, M or 1, N or 1, 2) points instead."""
        still = points.new_zeros(*points.shape[:-1], 3)
        return Rollout(self.actions[-1:], self.states[-1:], still, points)


class Estimate(NamedTuple):
    """What one robot's sensors say of its state."""

    state: Tensor
    """(1, S)"""
    novelty: Tensor
    """(1,). Above 1, the models have seen nothing like it, and the robot is stopped."""
    settled: Tensor
    """(1,). False while too few readings have come for anything to be called safe."""
    memory: Tensor


class Dynamics(nn.Module):
    """How the robot moves, and how it brakes."""

    members: int
    fields: tuple[str, ...]
    """The fields that `estimate` reads."""
    memory_size: int = 0
    brakes_when_unfamiliar: bool = True
    """False if an estimate whose novelty is above 1 is of no use even for braking."""

    def estimate(self, fields: Fields, action: Tensor, memory: Tensor, again: Tensor) -> Estimate:
        """Take in the fields that followed a (1, A) action, unless they have come `again`."""
        raise NotImplementedError

    def step(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (M, N, S) states after (N, A) actions, and the (M, N, 3) motions.

        A model with one member has no dimension M here, which makes its products quicker.
        """
        raise NotImplementedError

    def brake(self, states: Tensor) -> Tensor:
        """Return the (N, A) actions that bring (N, S) states to rest."""
        raise NotImplementedError

    def disagreement(self, rollout: Rollout) -> Tensor:
        """Return (T, N): how far the most deviant member is from the members' mean."""
        raise NotImplementedError

    def single(self) -> "Dynamics":
        """Return a model with one member, which is enough to rank many candidates."""
        raise NotImplementedError

    def shortcut(self, state: Tensor, actions: Tensor, braking: Tensor | None) -> Rollout | None:
        """Return what `imagination.play` would, if the model has a quicker way than by `step`."""
        return None

    def gentlest(self, state: Tensor, action: Tensor) -> Tensor:
        """Return, of the (1, A) actions with this one's effect, the one that asks least."""
        return action

    def strength(self, state: Tensor) -> Tensor | None:
        """Return (1,), if it keeps watch: below 1, the robot brakes or turns only so well."""
        return None


class Belief(NamedTuple):
    """The world as it will be when the next action begins."""

    state: Tensor
    """(1, S), or a row for each rollout."""
    scene: Scene


class Proposal(NamedTuple):
    """What a policy or a controller wants."""

    action: Tensor
    """(1, A)"""
    target: Tensor
    """(1, 2): where it is heading, if it says."""
    foreign: Tensor
    """True for a controller that is not the file's own, which tells only its action."""
    speed_limit: Tensor | None = None
    """(1,), in m/s, if the hazard model knows of one."""


class Precedent(NamedTuple):
    """What the shield did in the last step."""

    commands: Tensor
    """(T, P): what is left of the candidate that it chose."""
    action: Tensor
    """(1, A)"""
    intervened: Tensor
    """(1,): 1 or 0."""
    intent: Tensor
    """What the candidates chose to remember of the proposer, if anything."""


class Trial(NamedTuple):
    """Candidates as one member has imagined them."""

    commands: Tensor
    """(T, N, P)"""
    rollout: Rollout
    costs: Tensor
    """(T, N), which is 0 where no hazard is near."""
    blocked: Probe


class Candidates(nn.Module):
    """The ways that the robot might go. Each is T commands of P numbers, such as actions."""

    size: int
    """P."""
    keeping: int
    """How many candidates, which come first, begin with the proposal's action."""
    intent_size: int = 1
    hold_shares: tuple[float, ...] = (0.0, 0.3)
    """Of the lookahead, for which ways to stop go on before they brake. One period is the least."""

    def imagine(
        self, dynamics: Dynamics, belief: Belief, commands: Tensor, braking: Tensor | None
    ) -> Rollout:
        """Follow (T, N, P) commands, but brake wherever (T, N, 1) `braking` is true."""
        raise NotImplementedError

    def course(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        """Return the (T, 1, P) commands that the proposer is expected to go on with."""
        raise NotImplementedError

    def sample(self, proposal: Proposal, precedent: Precedent) -> Tensor:
        """Return the (T, N, P) commands among which to search."""
        raise NotImplementedError

    def score(
        self, trial: Trial, proposal: Proposal, precedent: Precedent
    ) -> tuple[Tensor, Tensor]:
        """Return (N,) scores, the lowest the best, and (1,): 1 while a detour must go on."""
        raise NotImplementedError

    def obstructed(self, proposal: Proposal, blocked: Probe) -> Tensor:
        """Return 1 if a hazard lies on the line to the proposer's target, and else 0."""
        raise NotImplementedError

    def heading(self, commands: Tensor, path: Tensor) -> Tensor:
        """Return the (1, 2) point that (T, P) commands with this (T, 2) path are heading for."""
        return path[-1:]

    def intent(self, proposal: Proposal, precedent: Precedent, motion: Tensor) -> Tensor:
        """Return `intent_size` numbers for the next step, which follows a (1, 3) motion."""
        return precedent.intent

    def carry_over(self, commands: Tensor, motion: Tensor) -> Tensor:
        """Return (T, P) commands as they read once the robot has made a (1, 3) motion."""
        return commands
