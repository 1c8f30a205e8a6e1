"""Episodes played for their data, and not for their score."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from bridge.errors import ForestallError
from sim.task import Task
from training.rl.vec_env import TorchVecEnv

_WINDOWS = 2000
_MOST_ENTRIES = 200

Player = Callable[[dict[str, Tensor]], tuple[Tensor, Tensor]]
"""Maps an observation to actions in the robot's units, and to the graph's state before it."""


class Episodes(NamedTuple):
    """Episodes played in parallel. Each tensor is (decisions, episodes, ...)."""

    observation: dict[str, Tensor]
    actions: Tensor
    """The actions taken, in the robot's units."""
    cost: Tensor
    """The cost of the control period that follows each observation."""
    live: Tensor
    """Whether the episode was still running at each decision."""
    states: Tensor | None = None
    """The graph's state before each observation, where a check depends on the past."""

    def windows(self, steps: int) -> tuple[Tensor, Tensor]:
        """Draw random windows, and return their times (steps, count) and episodes (count,).

        One may outlast its episode, or those that end in a crash would never be drawn.
        """
        possible = self.live[1 : len(self.live) - steps].nonzero()
        if not len(possible):
            raise ForestallError(f"an episode must last for more than {steps + 1} control periods")
        starts, which = possible[torch.randint(len(possible), (_WINDOWS,))].T
        return 1 + starts + torch.arange(steps)[:, None], which

    def approaches(self, steps: int) -> list[tuple[range, int]]:
        """Return, per separate hazard entry, the starts of windows that reach it and its episode.

        An entry is separate if the `steps` periods before it had no cost, so no windows are shared.
        """
        costly = (self.cost > 0) & self.live
        found = []
        for time, episode in costly.nonzero().tolist():
            if time > 0 and not costly[max(0, time - steps) : time, episode].any():
                found.append((range(max(1, time - steps + 1), time + 1), episode))
        return found[:: 1 + len(found) // _MOST_ENTRIES]

    def clear_windows(self, steps: int, most: int) -> list[tuple[int, int]]:
        """Draw the start and episode of distinct windows with no cost in or just before them."""
        if len(self.cost) <= steps:
            return []
        clear = ((self.cost == 0) & self.live).unfold(0, steps + 1, 1).all(dim=-1).nonzero()
        return [(1 + time, one) for time, one in clear[torch.randperm(len(clear))[:most]].tolist()]


@torch.no_grad()
def play(
    task: Task, seeds: Sequence[int], fields: Sequence[str], player: Callable[[int], Player]
) -> Episodes:
    """Play one episode per seed, in batches if the task cannot run so many copies at once.

    `player` builds a `Player` for a given number of robots.
    """
    count = min(len(seeds), task.most_copies)
    envs, turns = TorchVecEnv(task, count), []
    for first in range(0, len(seeds) - count + 1, count):
        observation, act, rows = envs.reset(seeds[first : first + count]), player(count), []
        for _ in range(task.episode_decisions):
            actions, state = act(observation)
            outcome = envs.step(actions)
            sensed = (observation[name] for name in fields)
            rows.append((actions, outcome.cost, outcome.live, state, *sensed))
            observation = outcome.observation
        turns.append([torch.stack(column) for column in zip(*rows, strict=True)])
    actions, cost, live, states, *columns = (torch.cat(c, dim=1) for c in zip(*turns, strict=True))
    observations = dict(zip(fields, columns, strict=True))
    return Episodes(observations, actions, cost, live, states if states.numel() else None)


def hold_random_actions(actions: Tensor, hold: int) -> Tensor:
    """Redraw each robot's random action (N, A) with probability 1 / `hold`.

    White noise would average out before a wheeled robot got anywhere.
    """
    redraw = torch.rand(len(actions), 1) < 1 / hold
    return torch.where(redraw, 2 * torch.rand_like(actions) - 1, actions)
