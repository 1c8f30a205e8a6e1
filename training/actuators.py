"""Networks act in [-1, 1], where the actuators saturate. A robot has units of its own."""

import torch
from torch import Tensor, nn

from sim.task import Description


class Actuated(nn.Module):
    saturation: Tensor
    middle: Tensor
    least: Tensor
    most: Tensor
    rest: Tensor

    def __init__(self, description: Description) -> None:
        super().__init__()
        action = description.robot.action
        self.register_buffer("saturation", torch.tensor(description.saturation))
        for name, values in (("least", action.low), ("most", action.high)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), False)
        self.register_buffer("middle", (self.least + self.most) / 2, False)
        self.register_buffer("rest", self.effective(torch.tensor(action.rest)), False)

    def effective(self, actions: Tensor) -> Tensor:
        """From the robot's units to the networks'."""
        return ((actions - self.middle) / self.saturation).clamp(-1.0, 1.0)

    def command(self, actions: Tensor) -> Tensor:
        """And back."""
        return (self.middle + actions * self.saturation).clamp(self.least, self.most)


def extremes(size: int, count: int) -> Tensor:
    """Actions at full effort: round the square for two actuators, and sums of waves for more."""
    turns, axes = torch.arange(count)[:, None] / count, torch.arange(size)
    waves = torch.cos(2 * torch.pi * (turns * (1 + axes // 2) + (axes % 2) / 4))
    return (waves / waves.abs().amax(dim=1, keepdim=True)).round(decimals=3)
