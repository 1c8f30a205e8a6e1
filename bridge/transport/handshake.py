"""What a runtime says of itself when a client connects, and what a client may insist on."""

from dataclasses import dataclass, fields, replace

from bridge.errors import MismatchError, ProtocolError
from bridge.spec import RobotSpec
from bridge.step import Shield
from bridge.transport.protocol import Message

_SHORTEST_HASH = 8


@dataclass(frozen=True)
class ServerInfo:
    instance: str
    """Random, and new each time that the runtime starts."""
    policy: str
    policy_hash: str
    """The SHA-256 of the policy file."""
    shield: Shield
    abilities: tuple[str, ...]
    horizon: int
    """The most actions that one check may propose."""
    max_delay: float
    """The longest action delay that it can make up for, in seconds."""
    robot: RobotSpec
    trained_steps: int = 0
    """The simulator steps that the policy has learned from, if it says."""
    max_age: float = 0.0
    """The seconds by which a field may be late and still be aligned by its stamp."""

    @classmethod
    def from_message(cls, message: Message) -> "ServerInfo":
        try:
            given: Message = {"max_age": 0.0} | message
            values = {field.name: given[field.name] for field in fields(cls)}
            values["shield"] = Shield(values["shield"])
            values["abilities"] = tuple(values["abilities"])
            values["robot"] = RobotSpec.from_dict(values["robot"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ProtocolError(f"the runtime's handshake is malformed: {error!r}") from None
        return cls(**values)


@dataclass(frozen=True)
class Expect:
    """What the runtime must be serving. Whatever is left out may be anything."""

    robot: RobotSpec | str | None = None
    """A name, or a description that must agree on every field that the policy reads."""
    policy: str | None = None
    """A name, or the first 8 or more digits of the hash."""
    shield: Shield | str | None = None

    def enforce(self, server: ServerInfo) -> None:
        if isinstance(self.robot, RobotSpec):
            _same_robot(self.robot, server.robot)
        elif self.robot is not None:
            _same("robot", self.robot, server.robot.name)
        if self.policy is not None and not (
            len(self.policy) >= _SHORTEST_HASH
            and server.policy_hash.startswith(self.policy.lower())
        ):
            _same(f"policy (hash {server.policy_hash[:12]})", self.policy, server.policy)
        if self.shield is not None:
            _same("shield mode", self.shield, server.shield)


def _same_robot(ours: RobotSpec, theirs: RobotSpec) -> None:
    _same("robot", ours.name, theirs.name)
    _same("control period", ours.control_period, theirs.control_period)
    _same("action", ours.action, theirs.action)
    for name, field in theirs.observation.items():
        own = ours.observation.get(name)
        if own and not field.unit:  # A guard from a CSV file states none.
            own = replace(own, unit="")
        _same(f"field {name}", own, field)
    if ours.roles and theirs.roles and ours.lidars and theirs.lidars:
        _same("footprint", ours.roles.footprint, theirs.roles.footprint)
        _same("set of lidars", ours.lidars, theirs.lidars)


def _same(what: str, expected: object, served: object) -> None:
    if expected != served:
        raise MismatchError(f"the runtime's {what} is {served}, but {expected} was expected")
