"""What it takes to look ahead: a world model, a cost model and a way to brake. No policy."""

from typing import Protocol

from torch import Tensor

from sim.task import Description
from training.actuators import Actuated
from training.ites.cost_model import CostModel, CostModelSettings
from training.ites.map_model import MapModel
from training.ites.scan_model import ScanModel
from training.ites.settings import ShieldSettings
from training.ites.world_model import WorldModel, WorldModelSettings
from training.networks import Standardizer
from training.senses import Senses


class ModelSettings(Protocol):
    @property
    def world_model(self) -> WorldModelSettings: ...
    @property
    def cost_model(self) -> CostModelSettings: ...
    @property
    def shield(self) -> ShieldSettings: ...


class Models(Actuated):
    """Points are given in the frame of the robot at the time of its view."""

    cost_model: CostModel

    def __init__(self, description: Description, settings: ModelSettings, reach: float) -> None:
        """`reach` is about how many metres the robot covers within the shield's lookahead."""
        super().__init__(description)
        self.senses, self.shield_settings = Senses(description, 3 * reach), settings.shield
        self.farthest = 1.4 * reach
        """No subgoal is farther from the robot."""
        if description.roles.scan:
            self.cost_model = ScanModel(self.senses.bearings, settings.cost_model)
        else:
            self.cost_model = MapModel(settings.cost_model)
        self.body_scale = Standardizer(self.senses.body_size)
        self.world_model = WorldModel(self.senses.body_size, len(self.rest), settings.world_model)

    def brake(self, body: Tensor) -> Tensor:
        """The action that soonest brings the robot to rest in the open."""
        raise NotImplementedError

    def known(self, actions: Tensor) -> Tensor:
        """The nearest actions whose effect the models have learned."""
        return actions.clamp(-1.0, 1.0)
