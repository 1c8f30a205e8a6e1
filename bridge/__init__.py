"""The robot's side of Forestall: describe the robot, and ask a runtime what to do."""

from bridge.chassis import Caution, Drive
from bridge.client import Client
from bridge.errors import (
    DescriptionError,
    FaultError,
    ForestallError,
    MismatchError,
    ProtocolError,
    RequestError,
    UnreachableError,
)
from bridge.log import Log
from bridge.robot_file import read_robot
from bridge.roles import Roles
from bridge.safety.watchdog import Watchdog
from bridge.scan import Scan
from bridge.spec import ActionSpec, Field, RobotSpec
from bridge.step import Check, Reason, Shield, Step, Verdict
from bridge.transport.handshake import Expect, ServerInfo

__all__ = [
    "ActionSpec",
    "Caution",
    "Check",
    "Client",
    "DescriptionError",
    "Drive",
    "Expect",
    "FaultError",
    "Field",
    "ForestallError",
    "Log",
    "MismatchError",
    "ProtocolError",
    "Reason",
    "RequestError",
    "RobotSpec",
    "Roles",
    "Scan",
    "ServerInfo",
    "Shield",
    "Step",
    "UnreachableError",
    "Verdict",
    "Watchdog",
    "read_robot",
]
