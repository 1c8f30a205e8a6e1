"""A replay of whole episodes, from which sequences are cut."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Steps(NamedTuple):
    """Consecutive steps, each tensor (time, ...).

    A row's action, reward and cost are those of the decision that led to its reading.
    """

    reading: Tensor
    answers: Tensor
    """What the model learns to tell without reading it: the velocity, and then any scene."""
    action: Tensor
    reward: Tensor
    cost: Tensor
    """The decision's mean cost per simulator step."""


class Sequences(nn.Module):
    """Holds the latest `capacity` episodes, which are saved in the owner's `state_dict`."""

    def __init__(self, capacity: int, length: int) -> None:
        super().__init__()
        self._capacity, self.length = capacity, length
        self.episodes: list[Steps] = []

    def add(self, episode: Steps) -> None:
        """Store an episode, unless it is shorter than one sequence."""
        if len(episode.reading) >= self.length:
            self.episodes = [*self.episodes, episode][-self._capacity :]

    def sample(self, count: int, among_latest: int | None = None) -> list[Steps]:
        episodes = self.episodes[-(among_latest or self._capacity) :]
        sequences = []
        for which, where in torch.rand(count, 2).tolist():
            episode = episodes[int(which * len(episodes))]
            last = len(episode.reading) - self.length
            # A crash that ends an episode is in one window alone, which is drawn more often.
            start = min(last, int(where * (last + (self.length if episode.cost[-1] else 1))))
            sequences.append(Steps(*(rows[start : start + self.length] for rows in episode)))
        return sequences

    def get_extra_state(self) -> dict:
        return {"episodes": [list(episode) for episode in self.episodes]}

    def set_extra_state(self, state: dict) -> None:
        device = torch.get_default_device()
        self.episodes = [Steps(*(rows.to(device) for rows in one)) for one in state["episodes"]]
