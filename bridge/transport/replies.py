"""Reading a runtime's replies, which the client trusts no more than it must."""

import numpy as np

from bridge.errors import FaultError, ProtocolError
from bridge.safety import gate
from bridge.safety.failsafe import Instant
from bridge.spec import ActionSpec
from bridge.step import Check, Reason, Step, Verdict
from bridge.transport.protocol import Message, take

_REASONS = {reason.value: reason for reason in Reason}
_ERRORS = {
    "restarted": Reason.SERVER_RESTARTED,
    "non_finite_input": Reason.NON_FINITE_INPUT,
    "out_of_range": Reason.OUT_OF_RANGE,
    "bad_output": Reason.BAD_OUTPUT,
    "model_error": Reason.MODEL_ERROR,
}


def read_step(reply: Message | None, spec: ActionSpec, expires: Instant) -> Step:
    """Raises FaultError unless the reply is one to act on."""
    reply = _answer(reply)
    try:
        step = Step(
            action=_array(reply, "action", 1, spec.size),
            subgoal=_array(reply, "subgoal", 1, 2) if "subgoal" in reply else None,
            verdict=Verdict(take(reply, "verdict", str)),
            risk=take(reply, "risk", float),
            intervened=take(reply, "intervened", bool),
            fallback=False,
            latched=False,
            expires=expires.robot,
            reason=_reason(reply),
            stop_plan=_array(reply, "stop_plan", 2, spec.size),
            path=_array(reply, "path", 2, 2) if "path" in reply else None,
            steady_expires=expires.steady,
            obstacles=_array(reply, "obstacles", 2, 5) if "obstacles" in reply else None,
            stop_pose=_array(reply, "stop_pose", 1, 3) if "stop_pose" in reply else None,
        )
    except (ProtocolError, ValueError):
        raise FaultError(Reason.BAD_REPLY) from None
    if not 0 <= step.risk <= 1 or not gate.finite(step.subgoal):
        raise FaultError(Reason.BAD_OUTPUT)
    if fault := gate.action_fault(spec, step.action, step.stop_plan):
        raise FaultError(fault)
    return step


def read_check(reply: Message | None) -> Check:
    reply = _answer(reply)
    try:
        return Check(
            verdict=Verdict(take(reply, "verdict", str)),
            risk=take(reply, "risk", float),
            reason=_reason(reply),
            step_risk=take(reply, "step_risk", np.ndarray).copy(),
            path=_array(reply, "path", 2, 2) if "path" in reply else None,
        )
    except (ProtocolError, ValueError):
        raise FaultError(Reason.BAD_REPLY) from None


def _answer(reply: Message | None) -> Message:
    if reply is None:
        raise FaultError(Reason.TIMEOUT)
    if "error" in reply:
        raise FaultError(_ERRORS.get(str(reply["error"]), Reason.REFUSED))
    return reply


def _reason(reply: Message) -> Reason:
    """A reason that is newer than the protocol comes as a `detail`, beside an older one."""
    return _REASONS.get(str(reply.get("detail"))) or Reason(take(reply, "reason", str))


def _array(reply: Message, key: str, ndim: int, width: int) -> np.ndarray:
    array = take(reply, key, np.ndarray)
    if array.ndim != ndim or array.shape[-1] != width:
        raise ProtocolError(f"{key} has the wrong shape")
    return array.copy()  # Decoded arrays are read-only.
