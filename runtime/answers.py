"""From the graph's outputs to a verdict and a reply, through the gate."""

import numpy as np

from bridge.errors import FaultError
from bridge.safety import gate
from bridge.step import Reason, Shield, Verdict
from bridge.transport.protocol import Message
from runtime.metadata import Metadata
from runtime.signature import Cause, Outputs

_DOUBTS: dict[int, Reason] = {
    Cause.STALE: Reason.STALE_SENSOR,
    Cause.FROZEN: Reason.FROZEN_SENSOR,
    Cause.DARK: Reason.DARK_SCAN,
    Cause.UNSEEN_SPACE: Reason.UNSEEN_SPACE,
}
_FIRST_REASONS = {
    Reason.SMALL_RISK: Reason.HAZARD_AHEAD,
    Reason.DARK_SCAN: Reason.OUT_OF_RANGE,
    Reason.UNSEEN_SPACE: Reason.UNFAMILIAR,
    Reason.WEAK_DRIVE: Reason.OK,
}
"""For each reason that protocol 1 did not have, the nearest that every client knows."""
_ROUNDING = 1e-5
"""By how much a risk may lie outside 0 to 1. ONNX Runtime's sigmoid can give 1.0000001."""


def judge(outputs: Outputs, metadata: Metadata) -> tuple[Verdict, Reason]:
    """Written so that only two numbers within their limits give `safe`."""
    if not outputs.uncertainty <= 1:
        return Verdict.UNKNOWN, _DOUBTS.get(int(outputs.cause), Reason.UNFAMILIAR)
    if not outputs.risk <= metadata.risk_limit:
        return Verdict.UNSAFE, Reason.HAZARD_AHEAD
    if not metadata.trusted:
        return Verdict.UNKNOWN, Reason.UNTRUSTED_MODEL
    if not outputs.risk <= metadata.safe_limit:
        return Verdict.UNKNOWN, Reason.SMALL_RISK
    return Verdict.SAFE, Reason.OK


def unaligned(outputs: Outputs, ages: np.ndarray, metadata: Metadata) -> Outputs:
    """A file of format 1 takes every field to be fresh, so with a late one it knows nothing."""
    if ages.max() <= metadata.robot.control_period / 2:
        return outputs
    return outputs._replace(uncertainty=np.array(np.float32(2)), cause=np.array(Cause.STALE))


def check_reply(outputs: Outputs, metadata: Metadata) -> Message:
    step_risk = outputs.step_risk[: int(outputs.steps)].clip(0, 1)
    return _with_detail(_assessment(outputs, metadata) | {"step_risk": step_risk})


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
    if "obstacles" in metadata.abilities:
        reply["obstacles"] = outputs.obstacles[outputs.obstacles[:, 4] > 0]
        reply["stop_pose"] = outputs.stop_pose
    if outputs.intervened and not (metadata.trusted or "act" in metadata.abilities):
        # A guard that failed its test may stop the robot, but not choose its way.
        rest = np.array([metadata.robot.action.rest], np.float32)
        reply |= {"action": rest[0], "stop_plan": rest}
        reply |= {"verdict": Verdict.UNKNOWN, "reason": Reason.UNTRUSTED_MODEL}
    if shield is Shield.OFF:
        reply |= {"verdict": Verdict.UNKNOWN, "reason": Reason.SHIELD_OFF}
    # These have no field of their own, so they come before reasons that the verdict implies.
    cause = int(outputs.cause)
    # A jump leaves nothing to align a slow sensor with, so that is no fault of the sensor's.
    least_fault = Cause.FROZEN if outputs.pose_jump else Cause.STALE
    if (outputs.pose_jump or expired) and not least_fault <= cause <= Cause.DARK:
        reply["reason"] = Reason.POSE_JUMP if outputs.pose_jump else Reason.STATE_EXPIRED
    elif cause == Cause.WEAK_DRIVE and reply["reason"] is Reason.OK:
        reply["reason"] = Reason.WEAK_DRIVE
    elif outputs.intervened and reply["reason"] is Reason.OK:
        reply["reason"] = Reason.INTERVENED
    return _with_detail(reply)


def _with_detail(reply: Message) -> Message:
    if older := _FIRST_REASONS.get(reply["reason"]):
        reply["reason"], reply["detail"] = older, reply["reason"]
    return reply


def _assessment(outputs: Outputs, metadata: Metadata) -> Message:
    numbers = (outputs.uncertainty, outputs.subgoal, outputs.path, outputs.step_risk)
    extras = (outputs.obstacles, outputs.stop_pose) if "obstacles" in metadata.abilities else ()
    risk = min(max(float(outputs.risk), 0.0), 1.0)
    if not (
        gate.finite(*numbers, *extras, outputs.next_state) and abs(risk - outputs.risk) < _ROUNDING
    ):
        raise FaultError(Reason.BAD_OUTPUT)
    verdict, reason = judge(outputs, metadata)
    reply: Message = {"verdict": verdict, "reason": reason, "risk": risk}
    if "path" in metadata.abilities:
        reply["path"] = outputs.path[: int(outputs.steps)]
    return reply
