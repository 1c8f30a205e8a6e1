"""One reply for each request. It knows no socket, no algorithm and no task."""

import logging
import secrets
import time
from contextlib import suppress

from bridge.errors import FaultError, ForestallError, ProtocolError, RequestError
from bridge.recording import Recorder
from bridge.spec import to_dict
from bridge.step import Reason, Shield
from bridge.transport import protocol
from bridge.transport.handshake import ServerInfo
from bridge.transport.protocol import Message, take
from runtime import answers
from runtime.health import Health
from runtime.policy import Policy
from runtime.requests import read_inputs
from runtime.sessions import MAX_CLIENTS, Session, Sessions
from runtime.timing import read_timing

_CLIENT_ID_LENGTHS = range(16, 65)
_RECORDED = ("seq", "after", "stamp", "sent", "cost")
_OPS = ("hello", "act", "filter", "subgoal", "check", "status", "bye")

log = logging.getLogger(__name__)


class Service:
    def __init__(self, policy: Policy, shield: Shield, max_clients: int = MAX_CLIENTS) -> None:
        self.policy = policy
        metadata = policy.metadata
        if shield is not Shield.OFF and not metadata.shielded:
            raise ForestallError(f"{metadata.name} has no shield; serve it with --shield off")
        self.info = ServerInfo(
            instance=secrets.token_hex(8),
            policy=metadata.name,
            policy_hash=policy.hash,
            shield=shield,
            abilities=metadata.abilities,
            horizon=metadata.horizon,
            max_delay=metadata.max_delay,
            robot=metadata.robot,
            trained_steps=metadata.training.get("steps", 0),
            max_age=metadata.max_age,
        )
        self.recorder: Recorder | None = None
        self._sessions = Sessions(max_clients)
        self._health = Health()
        self._started = time.monotonic()

    def handle(self, request: Message) -> bytes:
        """Return the encoded reply. It never raises, since no message may stop the server."""
        now = time.monotonic()
        try:
            reply = self.answer(request, now)
        except (ProtocolError, RequestError) as error:
            reply = _error("bad_request", error)
        except Exception as error:
            log.exception("a request failed")
            reply = _error("internal", repr(error))
        return self._finish(request, reply, time.monotonic() - now)

    def rehearse(self, request: Message) -> None:
        """Do an answered step's work again, only to warm the caches. Nothing comes of it."""
        with suppress(Exception):  # Whatever is wrong with it has been reported once.
            protocol.encode(self.answer(request, time.monotonic(), commit=False))

    def refuse(self, request: Message, code: str, cause: object) -> bytes:
        """Return the encoded error for a request that is not even tried."""
        return self._finish(request, _error(code, cause), 0.0)

    def _finish(self, request: Message, reply: Message, seconds: float) -> bytes:
        op, seq = request.get("op"), request.get("seq")
        self._health.note(op if isinstance(op, str) else None, reply, seconds)
        return protocol.encode(reply | {"seq": seq if isinstance(seq, int) else 0})

    def answer(self, request: Message, now: float, *, commit: bool = True) -> Message:
        if (version := take(request, "v", int)) != protocol.VERSION:
            return _error("version", f"it speaks protocol {protocol.VERSION}, not {version}")
        op, client = take(request, "op", str), take(request, "client", str)
        if op not in _OPS:
            raise RequestError(f"op must be one of {', '.join(_OPS)}")
        if len(client) not in _CLIENT_ID_LENGTHS or take(request, "seq", int) < 1:
            raise RequestError("client must have 16 to 64 characters, and seq starts at 1")

        if op == "status":
            return self._status(now)
        if op == "bye":
            self._sessions.end(client)
            return {}
        if op != "hello" and take(request, "instance", str) != self.info.instance:
            return _error("restarted", "the runtime has restarted since the handshake")
        if (session := self._sessions.find(client, now)) is None:
            return _error("full", f"it already has {self._sessions.most} clients")
        if op == "hello":
            return to_dict(self.info)
        if request["seq"] < session.newest:
            return _error("out_of_order", "a newer request has been answered")
        try:
            return self._infer(request, session, commit and op != "subgoal")
        except FaultError as fault:
            return _error(fault.reason, fault.__cause__ or fault)

    def _infer(self, request: Message, session: Session, commit: bool) -> Message:
        metadata, shield = self.policy.metadata, self.info.shield
        inputs = read_inputs(request, metadata)
        take(request, "cost", int | float, optional=True)  # It is only recorded.
        seq, after = request["seq"], take(request, "after", int)
        if not 0 <= after < seq:
            raise RequestError("after must be 0 or the seq of an earlier request")

        state, before = session.states.get(after, (None, None))
        timing = read_timing(request, metadata.robot, inputs["delay"])
        feed = self.policy.feed(
            **inputs, shield=shield, state=state, ages=timing.ages, elapsed=timing.since(before)
        )
        try:
            outputs = self.policy.run(feed)
        except Exception as error:  # onnxruntime's errors share no narrower base class.
            raise FaultError(Reason.MODEL_ERROR) from error

        if metadata.format == 1 and timing.ages is not None:
            outputs = answers.unaligned(outputs, timing.ages, metadata)
        if request["op"] == "check":
            return answers.check_reply(outputs, metadata)
        reply = answers.step_reply(outputs, metadata, shield, expired=after > 0 and state is None)
        if request["op"] == "filter":
            reply.pop("subgoal", None)
        if commit:
            session.advance(after, seq, (outputs.next_state, timing.sensed))
            if self.recorder:
                notes = {key: request.get(key) for key in _RECORDED} | {"stamps": timing.stamps}
                self.recorder.write(session.number, inputs | notes, reply)
        return reply

    def _status(self, now: float) -> Message:
        self._sessions.expire(now)
        report, recorder = self._health.report(), self.recorder
        if recorder:
            report["recording"] = recorder.failure or "on"
            report["recording_file"] = str(recorder.path)
            report["unrecorded_steps"] = recorder.dropped
            report["healthy"] &= recorder.failure is None
        return {
            "policy": self.info.policy,
            "policy_hash": self.info.policy_hash,
            "shield": self.info.shield,
            "uptime_s": round(now - self._started, 1),
            "clients": len(self._sessions),
            **report,
        }


def _error(code: str, cause: object) -> Message:
    return {"error": code, "message": str(cause)[:500]}
