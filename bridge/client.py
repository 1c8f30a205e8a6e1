"""The robot's handle on a served policy."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bridge.errors import FaultError, RequestError
from bridge.recording import Header, Recorder
from bridge.safety import gate
from bridge.safety.failsafe import Failsafe, Instant
from bridge.safety.history import History
from bridge.spec import POSITION, RobotSpec, as_number
from bridge.step import Check, Reason, Step, Verdict
from bridge.transport import endpoints, replies
from bridge.transport.handshake import Expect, ServerInfo
from bridge.transport.link import Link
from bridge.transport.protocol import Message

Stamp = float | Mapping[str, float]


class Client:
    """One robot's connection to `runtime serve`. Use it from one thread; `stop` from any.

    Args:
        endpoint: Where the runtime listens.
        deadline: Seconds to wait for a reply; by default half a control period.
        connect_timeout: Seconds to wait for the handshake.
        action_delay: Seconds from reading the sensors until the action takes effect.
        max_age: Seconds after which a sensor stamp is stale; by default three control periods
            or, if longer, as many as the policy can align.
        slow_sensors: Whether all sensors may be slower than the loop. A step without a new stamp
            is then aligned until `max_age`, and is not taken for a frozen sensor.
        max_misses: This many missed replies in a row latch a stop.
        armed: If false, the client gives the rest action until `rearm()`.
        expect: The robot, policy and shield mode that the runtime must be serving.
        record: A new MCAP file for every step, fallbacks included.
        key: This client's CURVE `.key_secret` file.
        server_key: The runtime's CURVE `.key` file.
        clock: The time that stamps are on, such as `time.time` or a simulator's.
    """

    def __init__(
        self,
        endpoint: str = endpoints.DEFAULT,
        *,
        deadline: float | None = None,
        connect_timeout: float = 5.0,
        action_delay: float = 0.0,
        max_age: float | None = None,
        slow_sensors: bool = False,
        max_misses: int = 10,
        armed: bool = True,
        expect: Expect | None = None,
        record: str | Path | None = None,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        _require_positive(
            deadline=deadline,
            connect_timeout=connect_timeout,
            max_age=max_age,
            max_misses=max_misses,
        )
        self._connect_timeout, self._delay, self._clock = connect_timeout, action_delay, clock
        self._expect, self._slow_sensors = expect or Expect(), slow_sensors
        self._link = Link(endpoint, key, server_key)
        try:
            self.server = self._shake_hands()
            header = Header(self.spec, self.server)
            self._recorder = None if record is None else Recorder(Path(record), header)
        except BaseException:
            self._link.close()
            raise

        period = self.spec.control_period
        self.deadline = deadline or period / 2
        self._max_age = max_age or max(3 * period, self.server.max_age)
        # An action lasts for its period, and then for as long as the next reply may take.
        self._lifetime = period + max(self.deadline, period / 2)
        self._failsafe = Failsafe(self.spec, max_misses)
        self._forget_episode()
        if not armed:
            self._failsafe.stop(Reason.DISARMED)

    @property
    def spec(self) -> RobotSpec:
        return self.server.robot

    def act(
        self,
        observation: Mapping[str, ArrayLike],
        *,
        applied: ArrayLike | None = None,
        stamp: Stamp | None = None,
        cost: float | None = None,
    ) -> Step:
        """The action for this control period. A fault never raises: it gives a fallback.

        Args:
            observation: Named arrays. Fields that the policy does not use are ignored.
            applied: The action that really ran last, if not the one that was returned.
            stamp: When the sensors were read, on the client's clock: one time, or one a field.
            cost: The cost that the last action incurred. It is only recorded.
        """
        return self._step(observation, None, applied, stamp, cost)

    def filter(
        self,
        observation: Mapping[str, ArrayLike],
        action: ArrayLike,
        *,
        applied: ArrayLike | None = None,
        stamp: Stamp | None = None,
        cost: float | None = None,
    ) -> Step:
        """As `act`, for a controller of your own: its action if that is safe, else one near it."""
        proposed = self.spec.action.conform("action", action)
        step = self._step(observation, proposed, applied, stamp, cost)
        if np.array_equal(step.action, proposed) and np.asarray(action).dtype == np.float64:
            # It is not even rounded for the wire.
            return replace(
                step, action=np.clip(action, self.spec.action.low, self.spec.action.high)
            )
        return step

    def subgoal(self, observation: Mapping[str, ArrayLike]) -> np.ndarray | None:
        """The subgoal that `act` would follow. It advances nothing, and raises FaultError."""
        self._require("act")
        reply = self._ask(self._request("subgoal", self.spec.conform(observation)))
        return replies.read_step(reply, self.spec.action, Instant(0.0, 0.0)).subgoal

    def check(
        self,
        observation: Mapping[str, ArrayLike],
        *,
        subgoal: ArrayLike | None = None,
        actions: ArrayLike | None = None,
    ) -> Check:
        """Imagine heading for a subgoal, or an action for each period. It advances nothing."""
        request = self._request("check", self.spec.conform(observation))
        if subgoal is not None and actions is None:
            request["subgoal"] = POSITION.conform("subgoal", subgoal)
        elif actions is not None and subgoal is None:
            horizon = self.server.horizon
            request["actions"] = self.spec.action.conform_sequence("actions", actions, horizon)
        else:
            raise RequestError("check takes either subgoal= or actions=")
        self._require("check_subgoal" if actions is None else "check_actions")
        try:
            return replies.read_check(self._ask(request))
        except FaultError as error:
            return Check(Verdict.UNKNOWN, 1.0, error.reason, step_risk=np.empty(0))

    def reset(self) -> None:
        """Start a new episode, with a robot at rest. A latched stop goes on."""
        self._forget_episode()
        if not self._failsafe.latch:
            self._failsafe.drop_plan()

    def stop(self) -> None:
        """Latch a stop: `act` plays the stop plan and then the rest action, until `rearm`."""
        self._failsafe.stop(Reason.STOPPED)

    def rearm(self) -> None:
        """Clear the latch. Raises, and stays latched, unless the same policy is served again."""
        last_stop = self._failsafe.last_stop
        server = self._shake_hands()
        Expect(self.spec, self.server.policy_hash, self.server.shield).enforce(server)
        self.server = server
        if self._failsafe.latch:
            self._after = 0  # What the policy remembers is from before the stop.
            self._failsafe.rearm(last_stop)

    def close(self) -> None:
        self._link.close()
        if self._recorder:
            self._recorder.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _step(
        self,
        observation: Mapping[str, ArrayLike],
        proposed: np.ndarray | None,
        applied: ArrayLike | None,
        stamp: Stamp | None,
        cost: float | None,
    ) -> Step:
        self._require(op := "act" if proposed is None else "filter")
        now = Instant(self._clock(), time.monotonic())
        fields = self.spec.conform(observation)
        stamps = None if stamp is None else self._stamps(stamp)
        cost = None if cost is None else as_number("cost", 1 * cost)  # Or a bool.
        if applied is not None:
            applied = self.spec.action.conform("applied", applied)
            if gate.finite(applied) and self._history.correct(applied):
                self._failsafe.drop_plan()
        request = self._request(op, fields)
        request["stamp"] = now.robot if stamps is None else min(stamps)
        optional: Message = {"cost": cost, "proposed": proposed, "sent": stamps and now.robot}
        if stamps and max(stamps) > min(stamps):
            optional["stamps"] = np.array(stamps)
        request |= {key: value for key, value in optional.items() if value is not None}

        expires = now.after(self._lifetime)
        try:
            sensor_fault = stamps and self._stamp_watch.fault(stamps, now.robot)
            input_fault = gate.input_fault(self.spec, fields, applied, proposed)
            if fault := self._failsafe.latch or input_fault or sensor_fault:
                raise FaultError(fault)
            reply = self._link.ask(request, now.steady + self.deadline)
            step = replies.read_step(reply, self.spec.action, expires)
            if self._failsafe.latch:  # Another thread called `stop` while we waited.
                raise FaultError(self._failsafe.latch)
            self._after = self._link.seq
            self._failsafe.accept(step.stop_plan, now)
        except FaultError as error:
            step = self._failsafe.fall_back(error.reason, now, expires)

        self._history.add(step.action)
        if self._recorder:
            self._recorder.write(0, {**request, "seq": self._link.seq}, vars(step))
        return step

    def _require(self, ability: str) -> None:
        if ability not in (abilities := self.server.abilities):
            raise RequestError(
                f"the policy {self.server.policy} has no {ability}, only {', '.join(abilities)}"
            )

    def _shake_hands(self) -> ServerInfo:
        server = ServerInfo.from_message(self._link.insist({"op": "hello"}, self._connect_timeout))
        self._expect.enforce(server)
        if not 0 <= self._delay <= server.max_delay:
            raise RequestError(
                f"action_delay is {self._delay} s; this policy allows 0 to {server.max_delay:g} s"
            )
        return server

    def _forget_episode(self) -> None:
        self._after = 0  # The request whose reply was last used; the runtime goes on from it.
        self._stamp_watch: gate.StampWatch = gate.StampWatch(self._max_age, self._slow_sensors)
        self._history: History = History(self.spec, self._delay)

    def _request(self, op: str, observation: Mapping[str, np.ndarray]) -> Message:
        request = {
            "op": op,
            "instance": self.server.instance,
            "after": self._after,
            "observation": observation,
            "applied": self._history.in_flight[-1],
        }
        if self._delay:
            request |= {"delay": float(self._delay), "in_flight": np.array(self._history.in_flight)}
        return request

    def _ask(self, request: Message) -> Message | None:
        return self._link.ask(request, time.monotonic() + self.deadline)

    def _stamps(self, stamp: Stamp) -> list[float]:
        if not isinstance(stamp, Mapping):
            return [as_number("stamp", stamp)]
        if missing := [name for name in self.spec.observation if name not in stamp]:
            raise RequestError(f"stamp lacks {', '.join(missing)}")
        return [as_number(f"{n}'s stamp", stamp[n]) for n in self.spec.observation]


def _require_positive(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not 0 < value < math.inf:
            raise RequestError(f"{name} must be positive and finite, not {value}")
