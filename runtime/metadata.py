"""What a policy file says about itself, stored as JSON in the ONNX model's metadata."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bridge.errors import ForestallError
from bridge.spec import RobotSpec, to_dict

FORMAT = 2
_FORMAT_KEY = "forestall.format"
_BODY_KEY = "forestall.metadata"


class PolicyFileError(ForestallError):
    """A policy file that cannot be served."""


@dataclass(frozen=True)
class Metadata:
    name: str
    robot: RobotSpec
    abilities: tuple[str, ...]
    """Of `act`, `filter`, `subgoal`, `path`, `obstacles`, `check_subgoal` and `check_actions`."""
    state_size: int
    horizon: int
    max_delay: float
    risk_limit: float
    """Above it the verdict is unsafe. Above an uncertainty of 1 it is unknown."""
    safe_limit: float = 1.0
    """Above it, a risk that is not unsafe is still not safe."""
    max_age: float = 0.0
    """Seconds by which a field may be late, and still be aligned by its stamp."""
    format: int = FORMAT
    trusted: bool = True
    """False if the models failed their held-out test. Then no verdict is safe."""
    shielded: bool = True
    """False if it has no models to imagine with. Then it is served only with the shield off."""
    training: Mapping[str, Any] = field(default_factory=dict)
    calibration: Mapping[str, Any] = field(default_factory=dict)
    references: tuple[Mapping[str, Any], ...] = ()
    """Each has `inputs` and `outputs` by name, which the runtime replays at start-up."""

    def to_properties(self) -> dict[str, str]:
        body = {key: value for key, value in to_dict(self).items() if key != "format"}
        # Without spaces, since references may hold images.
        return {_FORMAT_KEY: str(self.format), _BODY_KEY: json.dumps(body, separators=(",", ":"))}

    @classmethod
    def from_properties(cls, properties: Mapping[str, str]) -> "Metadata":
        if _FORMAT_KEY not in properties:
            raise PolicyFileError("is an ONNX model, but not a policy from `training export`")
        try:
            if (version := int(properties[_FORMAT_KEY])) > FORMAT:
                raise PolicyFileError(
                    f"has format version {version}, newer than this runtime's {FORMAT}; "
                    "upgrade Forestall"
                )
            body = json.loads(properties[_BODY_KEY])
            body |= {"robot": RobotSpec.from_dict(body["robot"]), "format": version}
            return cls(**body | {key: tuple(body[key]) for key in ("abilities", "references")})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise PolicyFileError(f"has damaged metadata: {error!r}") from None
