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
    least_known: Tensor
    most_known: Tensor
    """The normalised bounds of the actions whose effect the models have learned."""

    def __init__(self, description: Description) -> None:
        super().__init__()
        action = description.robot.action
        self.register_buffer("saturation", torch.tensor(description.saturation))
        for name, values in (("least", action.low), ("most", action.high)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32), False)
        self.register_buffer("middle", (self.least + self.most) / 2, False)
        self.register_buffer("rest", self.normalize_action(torch.tensor(action.rest)), False)
        self.register_buffer("least_known", -torch.ones_like(self.rest), False)
        self.register_buffer("most_known", torch.ones_like(self.rest), False)

    def normalize_action(self, actions: Tensor) -> Tensor:
        """Map actions (..., A) from the robot's units to [-1, 1]."""
        return ((actions - self.middle) / self.saturation).clamp(-1.0, 1.0)

    def denormalize_action(self, actions: Tensor) -> Tensor:
        """Map actions (..., A) from [-1, 1] to the robot's units."""
        return (self.middle + actions * self.saturation).clamp(self.least, self.most)
