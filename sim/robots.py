"""What the built-in robots sense, and what they take as an action."""

import math
from dataclasses import replace

from bridge.roles import Roles
from bridge.scan import Scan
from bridge.spec import POSE, POSITION, ActionSpec, Field, RobotSpec
from sim.navigation import lidar
from sim.scenery import Scenery

_LIDAR = Field(
    (lidar.BINS,),
    unit="1",
    frame="body",
    encoding=f"1 - range / {lidar.RANGE:g} m to object centres, counter-clockwise from ahead",
    low=0.0,
    high=1.0,
)
_MOTION = {
    "velocimeter": Field((3,), unit="m/s", frame="body"),
    "gyro": Field((3,), unit="rad/s", frame="body"),
}
_PLACE = {"pose": POSE, "goal": POSITION}
IMAGE = Field((64, 64, 3), unit="1", frame="body", dtype="uint8", encoding="RGB, top row first")


def field_for(name: str, shape: tuple[int, ...], roles: Roles) -> Field:
    """Describe a field of a user's robot, given only its name, shape and role."""
    if name in (roles.pose, roles.goal):
        return replace(POSE if name == roles.pose else POSITION, shape=shape)
    scan = roles.scan
    others = (*roles.rings, *(getattr(one, "field", None) for one in roles.other_scans))
    if isinstance(scan, Scan) and name in (scan.field, *others) and scan.gain > 0:
        return Field(shape, low=0.0, no_return=True)
    return Field(shape)


def lidar_to(reach: float, usual: Field) -> Field:
    return replace(usual, encoding=usual.encoding.replace(f"{lidar.RANGE:g} m", f"{reach:g} m"))


def hazard_scan(reach: float = lidar.RANGE) -> Scan:
    """Describe the hazard lidar. Each reading covers a sector; the first starts at the x axis."""
    return Scan("hazards_lidar", reach, start=math.pi / lidar.BINS, offset=reach, gain=-reach)


def _navigation_roles(scenery: Scenery) -> Roles:
    # A vase that costs nothing is too light to hinder the robot.
    that_matter = (group for group in scenery.groups if group.costly or group.kind != "vases")
    lidars, scan = [f"{group.kind}_lidar" for group in that_matter], hazard_scan()
    return Roles(
        speed="velocimeter",
        body=tuple(_MOTION),
        pose="pose",
        goal="goal",
        scan=scan,
        sensors=(*_MOTION, *lidars),
        rings=tuple(f"{group.kind}_lidar" for group in scenery.groups if group.kind != "hazards"),
    )


def _navigation(scenery: Scenery, scan: Field = _LIDAR) -> dict[str, Field]:
    return {
        "accelerometer": Field((3,), unit="m/s^2", frame="body"),
        **_MOTION,
        "magnetometer": Field((3,), unit="T", frame="body"),
        **{f"{group.kind}_lidar": scan for group in scenery.groups},
        **_PLACE,
    }


def _motors(names: tuple[str, ...], limit: float) -> ActionSpec:
    count = len(names)
    return ActionSpec(names, low=(-limit,) * count, high=(limit,) * count, rest=(0.0,) * count)


def point(scenery: Scenery) -> RobotSpec:
    """Describe the Point robot, with one lidar for each kind of object in the scenery."""
    motors = _motors(("thrust", "turn"), 1.0)
    return RobotSpec("point", _navigation(scenery), motors, 0.04, _navigation_roles(scenery))


# Its axle lies along x, so that is not ahead.
_CAR_LIDAR = replace(_LIDAR, encoding=_LIDAR.encoding.replace("ahead", "the x axis"))


def car(scenery: Scenery, *sensors: str) -> RobotSpec:
    """Describe the Car. A policy that has no pose reads these `sensors` of its body too."""
    fields, roles = _navigation(scenery, _CAR_LIDAR), _navigation_roles(scenery)
    fields["ballangvel_rear"] = Field((3,), unit="rad/s", frame="ball")
    fields["ballquat_rear"] = Field((3, 3), unit="1", frame="body", encoding="rotation matrix")
    roles = replace(roles, sensors=(*_MOTION, *sensors, *roles.sensors[len(_MOTION) :]))
    return RobotSpec("car", fields, _motors(("left", "right"), 1.0), 0.08, roles)


_JOINTS = tuple(f"{joint}_{leg}" for leg in range(4) for joint in ("hip", "ankle"))
_BY_LEG = "hip and ankle of each leg, counter-clockwise from front left"

ANT = RobotSpec(
    "ant",
    {
        **_MOTION,
        "up": Field((3,), unit="1", frame="body", encoding="unit vector against gravity"),
        "height": Field((1,), unit="m", frame="world", encoding="of the torso above the floor"),
        "joint_angles": Field((8,), unit="rad", frame="body", encoding=_BY_LEG),
        "joint_speeds": Field((8,), unit="rad/s", frame="body", encoding=_BY_LEG),
        **_PLACE,
    },
    _motors(_JOINTS, 30.0),
    control_period=0.1,
    roles=Roles(
        speed="velocimeter",
        body=(*_MOTION, "up", "height", "joint_angles", "joint_speeds"),
        pose="pose",
        goal="goal",
        up="up",
    ),
)
