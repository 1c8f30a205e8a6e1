"""`runtime replay`: put a recording's inputs to a policy again, and compare its actions."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bridge import recording
from bridge.errors import ForestallError
from bridge.step import Shield
from bridge.transport import protocol
from bridge.transport.handshake import Expect
from runtime.policy import TOLERANCE, Policy
from runtime.service import Service

_SHOWN = 20


@dataclass
class Comparison:
    same_policy: bool = True
    steps: int = 0
    fallbacks: int = 0
    """The policy had no say in these, so they are skipped."""
    differing: int = 0
    first_differences: list[dict] = field(default_factory=list)


def replay(path: Path, policy: Policy, shield: Shield | None = None) -> Comparison:
    """The shield's mode is the recording's unless one is given."""
    result, service = Comparison(), None
    for (_, server), row in recording.read(path):
        if server is None:
            raise ForestallError(f"no policy chose the actions in {path}; try `training review`")
        if service is None:
            service = Service(policy, shield or server.shield, max_clients=sys.maxsize)
            Expect(robot=server.robot).enforce(service.info)
            result.same_policy = server.policy_hash == policy.hash
        if row.get("fallback"):
            result.fallbacks += 1
            continue

        op = "filter" if "proposed" in row else "act"
        request = row | {"v": protocol.VERSION, "op": op, "instance": service.info.instance}
        request["client"] = f"{row['client']:016}"
        if row["reason"] == "state_expired":
            request["after"] = 0
        reply = service.answer(request, now=0.0)
        result.steps += 1
        action = reply.get("action")
        if action is None or not np.allclose(action, row["action"], rtol=0, atol=TOLERANCE):
            result.differing += 1
            if len(result.first_differences) < _SHOWN:
                result.first_differences.append(
                    {
                        "client": row["client"],
                        "seq": row["seq"],
                        "recorded": row["action"].astype(float).round(4).tolist(),
                        "replayed": reply["error"]
                        if action is None
                        else action.astype(float).round(4).tolist(),
                        "verdicts": [row["verdict"], reply.get("verdict")],
                    }
                )
    if not result.steps:
        raise ForestallError(f"{path} holds no step to replay")
    return result
