"""From the graph's outputs to a verdict and a reply, through the gate."""

from bridge.errors import FaultError
from bridge.safety import gate
from bridge.step import Reason, Shield, Verdict
from bridge.transport.protocol import Message
from runtime.metadata import Metadata
from runtime.signature import Outputs


def judge(outputs: Outputs, metadata: Metadata) -> tuple[Verdict, Reason]:
    """Written so that only two numbers within their limits give `safe`."""
    if not outputs.uncertainty <= 1:
        return Verdict.UNKNOWN, Reason.UNFAMILIAR
    if not outputs.risk <= metadata.risk_limit:
        return Verdict.UNSAFE, Reason.HAZARD_AHEAD
    if not metadata.trusted:
        return Verdict.UNKNOWN, Reason.UNTRUSTED_MODEL
    return Verdict.SAFE, Reason.OK


def check_reply(outputs: Outputs, metadata: Metadata) -> Message:
    return _assessment(outputs, metadata) | {"step_risk": outputs.step_risk[: int(outputs.steps)]}


def step_reply(outputs: Outputs, metadata: Metadata, shield: Shield, *, expired: bool) -> Message:
    if fault := gate.action_fault(metadata.robot.action, outputs.action, outputs.stop_plan):
        raise FaultError(fault)
    reply = _assessment(outputs, metadata) | {
        "action": outputs.action,
        "stop_plan": outputs.stop_plan,
        "intervened": bool(outputs.intervened),
    }
    if "subgoal" in metadata.abilities:
        reply["subgoal"] = outputs.subgoal
    if shield is Shield.OFF:
        reply |= {"verdict": Verdict.UNKNOWN, "reason": Reason.SHIELD_OFF}
    # These have no field of their own, so they come before reasons that the verdict implies.
    if outputs.pose_jump:
        reply["reason"] = Reason.POSE_JUMP
    elif expired:
        reply["reason"] = Reason.STATE_EXPIRED
    elif outputs.intervened and reply["reason"] is Reason.OK:
        reply["reason"] = Reason.INTERVENED
    return reply


def _assessment(outputs: Outputs, metadata: Metadata) -> Message:
    numbers = (outputs.uncertainty, outputs.subgoal, outputs.path, outputs.step_risk)
    if not (gate.finite(*numbers, outputs.next_state) and 0 <= outputs.risk <= 1):
        raise FaultError(Reason.BAD_OUTPUT)
    verdict, reason = judge(outputs, metadata)
    reply: Message = {"verdict": verdict, "reason": reason, "risk": float(outputs.risk)}
    if "path" in metadata.abilities:
        reply["path"] = outputs.path[: int(outputs.steps)]
    return reply
