"""HRAC's adjacency network, which keeps subgoals within reach."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models_export.safety import frames
from training.nn.networks import Optimizer, mlp


@dataclass(frozen=True)
class AdjacencySettings:
    weight: float = 20.0
    """The weight of the adjacency penalty in the high level's loss."""
    span: int = 40
    """Places visited fewer than this many decisions apart are adjacent."""
    cell: float = 0.25
    """The side, in metres, of the grid cells between which adjacency is recorded."""
    hidden: tuple[int, ...] = (64, 64)
    """The widths of the adjacency network's hidden layers."""
    embedding: int = 8
    """The size of a position's embedding."""
    epsilon: float = 1.0
    """Adjacent positions are trained to lie within this distance in the embedding."""
    delta: float = 0.2
    """Other positions are trained to lie at least this margin beyond epsilon."""
    lr: float = 1e-3
    """The adjacency network's learning rate."""
    batch_size: int = 256
    """The number of pairs of cells in each update."""
    fit_every: int = 64_000
    """The number of decisions between fits of the adjacency network."""
    epochs: int = 25
    """The number of passes over all pairs of cells in each fit."""
    max_updates: int = 400
    """The most updates in one fit, since the pairs grow with the square of the area explored."""


class Adjacency(nn.Module):
    """Embeds positions so that adjacent ones lie within epsilon and others beyond it."""

    def __init__(self, settings: AdjacencySettings) -> None:
        super().__init__()
        self.settings = settings
        self.psi = mlp([2, *settings.hidden, settings.embedding])
        self.optimizer = Optimizer(self.psi.parameters(), settings.lr)
        self._cells: dict[tuple[int, ...], int] = {}
        self.matrix = torch.zeros(0, 0, dtype=torch.bool)

    def add_episode(self, positions: Tensor) -> None:
        cells = (positions / self.settings.cell).round().long().tolist()
        path = torch.tensor([self._cells.setdefault(tuple(c), len(self._cells)) for c in cells])
        if new := len(self._cells) - len(self.matrix):
            self.matrix = nn.functional.pad(self.matrix, (0, new, 0, new))
        for lag in range(min(self.settings.span, len(path))):
            earlier, later = path[: len(path) - lag], path[lag:]
            self.matrix[earlier, later] = self.matrix[later, earlier] = True

    def visited(self) -> Tensor:
        """Return the (cells, 2) centres of all cells that the robots have been in."""
        return torch.tensor(list(self._cells)) * self.settings.cell

    def fit(self) -> Tensor:
        """Minimise the contrastive loss (ITES Eq. 5) over pairs of visited cells."""
        settings = self.settings
        centres = self.visited()
        updates = 1 + settings.epochs * self.matrix.numel() // settings.batch_size
        for _ in range(min(updates, settings.max_updates)):
            i, j = torch.randint(len(centres), (2, settings.batch_size))
            excess = self.distance(centres[i], centres[j]) - settings.epsilon
            hinge = torch.where(self.matrix[i, j], excess, settings.delta - excess).relu()
            loss = self.optimizer.minimize(hinge.mean())
        return loss

    def distance(self, start: Tensor, end: Tensor) -> Tensor:
        return frames.length(self.psi(start) - self.psi(end)).squeeze(-1)

    def penalty(self, position: Tensor, subgoal: Tensor) -> Tensor:
        """Return the mean embedding distance by which subgoals pass the middle of the margin."""
        limit = self.settings.epsilon + self.settings.delta / 2
        return (self.distance(position, subgoal) - limit).relu().mean()

    def get_extra_state(self) -> dict:
        return {"cells": list(self._cells), "matrix": self.matrix}

    def set_extra_state(self, state: dict) -> None:
        self._cells = {tuple(cell): i for i, cell in enumerate(state["cells"])}
        self.matrix = state["matrix"].to(self.matrix.device)
