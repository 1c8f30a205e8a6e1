"""What it takes to look ahead in the plane: a world model and a cost model. No policy."""

from models_export.safety.geometry.shape import Shape
from sim.task import Description
from training.models.actuators import Actuated
from training.models.cost_model import CostModel, CostModelSettings
from training.models.kinds_model import KindsModel
from training.models.map_model import MapModel
from training.models.observations import ObservationParser
from training.models.scan_model import ReturnsModel, ScanModel
from training.models.world_model import WorldModel, WorldModelSettings
from training.nn.networks import Standardizer


class PlanarModels(Actuated):
    """A world model and a cost model. Points are in the robot's frame at the time of its view."""

    cost_model: CostModel

    def __init__(
        self,
        description: Description,
        world_model: WorldModelSettings,
        cost_model: CostModelSettings,
        reach: float,
    ) -> None:
        """`reach` is about how many metres the robot covers within the shield's lookahead."""
        super().__init__(description)
        self.parser = ObservationParser(description, 3 * reach)
        self.period = description.robot.control_period
        self.farthest = 1.4 * reach
        """The largest distance from the robot to a subgoal, in metres."""
        roles, sectors = description.roles, self.parser.sectors
        if sectors and roles.drive and roles.footprint:
            shape = Shape(roles.footprint)
            radius = (2 * shape.inner + shape.outer) / 3
            self.cost_model = ReturnsModel(sectors.bearings, cost_model, radius)
        elif sectors:
            self.cost_model = ScanModel(sectors.bearings, cost_model)
        elif self.parser.sees_things:
            self.cost_model = KindsModel(self.parser.view_size, reach)
        else:
            self.cost_model = MapModel(cost_model)
        self.body_scale = Standardizer(self.parser.body_size)
        self.world_model = WorldModel(self.parser.body_size, len(self.rest), world_model)
