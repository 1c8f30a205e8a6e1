"""The safety layer round a robot that has a footprint, whose hazards need not be learned."""

from bridge.chassis import Caution
from bridge.spec import RobotSpec
from models_export.safety.drive import DriveDynamics
from models_export.safety.geometry.hazards import GeometricHazards
from models_export.safety.geometry.twists import Twists
from models_export.safety.graph import SafeGraph
from models_export.safety.hazards import Hazards
from models_export.safety.interfaces import Actuators, Dynamics
from models_export.safety.limits import Limits
from models_export.safety.policy import Policy
from models_export.safety.settings import ShieldSettings


def caution(robot: RobotSpec) -> Caution:
    return (robot.roles and robot.roles.caution) or Caution()


def declared_motion(
    robot: RobotSpec, actuators: Actuators, settings: ShieldSettings
) -> tuple[DriveDynamics, Limits]:
    """Return the dynamics and the limits of a robot whose description has a drive."""
    assert robot.roles and robot.roles.drive
    dynamics = DriveDynamics(robot.roles.drive, actuators, robot.roles.speed, robot.control_period)
    return dynamics, dynamics.limits(settings, caution(robot).margin)


def geometric_graph(
    robot: RobotSpec,
    actuators: Actuators,
    motion: tuple[Dynamics, Limits],
    max_delay: float,
    learned: Hazards | None = None,
    policy: Policy | None = None,
) -> SafeGraph:
    """A `learned` model is the policy's eyes or, in a guard, adds hazards of its own."""
    dynamics, limits = motion
    hazards = GeometricHazards(robot, limits, learned, adds=not policy)
    twists = Twists(limits, actuators, hazards.shape, hazards.caution.creep_speed)
    return SafeGraph(robot, actuators, (dynamics, hazards, twists), limits, max_delay, policy)
