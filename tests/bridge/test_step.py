"""The client's step, its failsafe and its latch, on a scripted link and scripted clocks."""

import math
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge import ActionSpec, Client, Field, MismatchError, RequestError, RobotSpec, ServerInfo
from bridge import client as client_module

PERIOD = 0.125  # Exact in binary, so that boundaries can be tested.
ACTION = ActionSpec(("speed",), (-10.0,), (10.1,), (-1.0,))
ROBOT = RobotSpec("cart", {"a": Field((1,), high=1.0), "b": Field((1,))}, ACTION, PERIOD)
SEEN = {"a": [0.0], "b": [0.0]}
GOOD = {
    "action": np.float32([9]),
    "stop_plan": np.float32([[4], [3], [2], [1]]),
    "verdict": "safe",
    "reason": "ok",
    "risk": 0.0,
    "intervened": False,
}
REST = -1
MISSES = {"timeout": None, "bad_reply": {"action": "ahead"}, "refused": {"error": "full"}}


class Rig:
    """A client whose link gives the reply that the test has chosen."""

    def __init__(self, patch, **options):
        self.robot_time, self.steady_time, self.seq, self.requests = 100.0, 5000.0, 0, []
        self.hello = ServerInfo("one", "cart", "f" * 64, "on", ("act", "filter"), 4, 1.0, ROBOT)
        self.during_request = self.during_handshake = lambda: None
        patch.setattr(client_module, "Link", lambda *_: self)
        patch.setattr(client_module, "time", SimpleNamespace(monotonic=lambda: self.steady_time))
        self.client = Client(clock=lambda: self.robot_time, **{"max_misses": 3} | options)

    def insist(self, request, timeout):
        self.during_handshake()
        return asdict(self.hello)

    def ask(self, request, until):
        self.seq, self.until = self.seq + 1, until
        self.requests.append(request)
        self.during_request()
        return self.reply

    def close(self):
        pass

    def step(self, reply=GOOD, robot=1.0, steady=1.0, seen=SEEN, action=None, **options):
        """Both clocks first move on, by so many periods."""
        self.robot_time += robot * PERIOD
        self.steady_time += steady * PERIOD
        self.reply = reply
        if action is None:
            return self.client.act(seen, **options)
        return self.client.filter(seen, action, **options)

    def speeds(self, *ticks):
        return [self.step(None, *tick).action[0] for tick in ticks]


@pytest.fixture
def rig(monkeypatch):
    return Rig(monkeypatch)


@pytest.mark.parametrize("reason", MISSES)
def test_each_kind_of_miss_latches_at_the_limit(rig, reason):
    steps = [rig.step(MISSES[reason]) for _ in range(3)] + [rig.step()]
    assert [step.latched for step in steps] == [False, False, True, True]
    assert [step.reason for step in steps] == [reason] * 3 + ["repeated_misses"]
    assert len(rig.requests) == 3


def test_other_faults_are_no_misses(rig):
    assert not any(rig.step(seen=SEEN | {"a": [2.0]}).latched for _ in range(5))


@pytest.mark.parametrize("cure", ["a good reply", "rearm"])
def test_the_misses_start_again_from_zero(rig, cure):
    for _ in range(2 if cure == "a good reply" else 3):
        rig.step(None)
    rig.step() if cure == "a good reply" else rig.client.rearm()
    assert [rig.step(None).latched for _ in range(3)] == [False, False, True]


def test_the_first_cause_of_a_stop_is_kept(rig):
    assert rig.step({"error": "restarted"}).latched
    rig.client.stop()
    assert rig.step().reason == "server_restarted"


def test_a_stop_during_a_request_discards_its_reply(rig):
    rig.step()
    rig.during_request = rig.client.stop
    step = rig.step()
    assert (step.action[0], step.reason, step.latched) == (4, "stopped", True)


def test_a_stop_during_a_rearm_holds(rig):
    rig.client.stop()
    rig.during_handshake = rig.client.stop
    rig.client.rearm()
    assert rig.step().latched


def test_rearm_starts_the_policy_afresh_only_after_a_stop(rig):
    rig.step()
    rig.client.rearm()
    rig.step()
    rig.client.stop()
    rig.hello = ServerInfo(**vars(rig.hello) | {"instance": "two"})
    rig.client.rearm()
    assert not rig.step().fallback
    assert [(r["after"], r["instance"]) for r in rig.requests] == [
        (0, "one"),
        (1, "one"),
        (0, "two"),
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"policy_hash": "e" * 64},
        {"shield": "off"},
        {"robot": RobotSpec(**vars(ROBOT) | {"name": "other"})},
    ],
)
def test_rearm_refuses_another_server(rig, change):
    rig.client.stop()
    rig.hello = ServerInfo(**vars(rig.hello) | change)
    with pytest.raises(MismatchError):
        rig.client.rearm()
    assert rig.step().latched


@pytest.mark.parametrize(("stopped", "speed"), [(False, REST), (True, 4)])
def test_reset_drops_the_stop_plan_unless_a_stop_is_playing_it(rig, stopped, speed):
    rig.step()
    if stopped:
        rig.client.stop()
    rig.client.reset()
    assert rig.step(None).action[0] == speed


def test_reset_forgets_the_state_the_stamps_and_the_actions(rig):
    rig.step(stamp=rig.robot_time)
    rig.client.reset()
    assert not rig.step(robot=0.5, stamp=rig.robot_time - PERIOD).fallback
    assert (rig.requests[-1]["after"], rig.requests[-1]["applied"][0]) == (0, REST)


def test_a_fallback_says_all_that_it_is(rig):
    assert rig.step(None).stop_plan.shape == (0, 1)
    rig.step().stop_plan[:] = 0
    step = rig.step(None)
    assert step.action.dtype == rig.step(None, robot=9).action.dtype == np.float32
    assert vars(step) | {"action": step.action.tolist(), "stop_plan": step.stop_plan.tolist()} == {
        "action": [4],
        "stop_plan": [[3], [2], [1]],
        "subgoal": None,
        "path": None,
        "obstacles": None,
        "stop_pose": None,
        "verdict": "unknown",
        "risk": 1,
        "intervened": False,
        "fallback": True,
        "latched": False,
        "reason": "timeout",
        "expires": 100 + 4.5 * PERIOD,
        "steady_expires": 5000 + 4.5 * PERIOD,
    }


@pytest.mark.parametrize(
    ("ticks", "speeds"),
    [
        pytest.param([(1, 1)] * 5, [4, 3, 2, 1, REST], id="steady"),
        pytest.param([(1.25, 1), (0.25, 0), (1, 1)], [4, 3, 2], id="jitter"),
        pytest.param([(0.25, 0.25)] * 6, [4, 4, 4, 4, 4, 3], id="hasty calls"),
        pytest.param([(3, 3), (1, 1)], [2, 1], id="a late call"),
        pytest.param([(1, 50)] * 3, [4, 3, 2], id="a slow simulator"),
        pytest.param([(1, 0)] * 3, [4, 3, 2], id="a fast simulator"),
        pytest.param([(0, 0)] * 5, [4, 3, 2, 1, REST], id="stalled"),
        pytest.param([(0, 3)], [2], id="stalled, and a late call"),
        pytest.param([(1e-6, 1)] * 3, [4, 3, 2], id="crawling"),
        pytest.param([(0, 1), (0, 1), (3, 1), (0, 1)], [4, 3, 2, 1], id="coarse"),
        pytest.param([(1, 1), (-480, 1), (1, 1)], [4, 3, 2], id="set back"),
        pytest.param([(math.inf, 1), (math.nan, 1)], [4, 3], id="not a number"),
        pytest.param([(8, 1)], [REST], id="a second on"),
    ],
)
def test_the_stop_plan_on_every_kind_of_clock(rig, ticks, speeds):
    rig.step()
    assert rig.speeds(*ticks) == speeds


@given(st.lists(st.floats(-1e9, 1e9) | st.floats(-2, 2), min_size=5, max_size=5))
def test_no_clock_lengthens_a_stop_plan(jumps):
    with pytest.MonkeyPatch.context() as patch:
        rig = Rig(patch)
        rig.step()
        speeds = rig.speeds(*((jump, 1) for jump in jumps))
    assert all(np.less_equal(speeds, [4, 3, 2, 1, REST]))


def test_it_goes_on_when_the_clock_and_the_stamps_restart(rig):
    def reason(jump, age=0.0):
        return rig.step(robot=jump, stamp=rig.robot_time + jump * PERIOD - age).reason

    assert [reason(1), reason(-480), reason(1)] == ["ok"] * 3
    assert reason(1, age=2 * PERIOD) == "frozen_sensor"
    # A reading from before the jump is ahead of the clock, and the next is welcome.
    assert [reason(-480, age=-60), reason(1)] == ["future_stamp", "ok"]


def test_a_clock_that_is_set_back_or_stalls_excuses_no_frozen_sensor(rig):
    stamp = rig.robot_time
    assert rig.step(stamp=stamp).reason == "ok"
    assert rig.step(robot=0, stamp=stamp - 0.01).reason == "frozen_sensor"
    assert rig.step(robot=-0.5, stamp=stamp).reason == "frozen_sensor"


def test_the_first_stamps_count_too(rig):
    assert rig.step(stamp=rig.robot_time - 1).reason == "stale_sensor"
    assert rig.step(stamp=rig.robot_time - 1 - PERIOD).reason == "frozen_sensor"


def test_slow_sensors_may_all_repeat_their_stamps_until_they_are_stale(monkeypatch):
    rig = Rig(monkeypatch, slow_sensors=True)
    stamp = rig.robot_time
    assert [rig.step(stamp=stamp).reason for _ in range(4)] == ["ok"] * 3 + ["stale_sensor"]


def test_the_request_says_what_the_caller_did(rig):
    rig.step()
    assert rig.until == rig.steady_time + PERIOD / 2
    rig.step(action=[0.5], applied=[7], cost=True, stamp={"a": 100.25, "b": 100.125, "unused": 0})
    plain, full = ({k: np.asarray(v).tolist() for k, v in r.items()} for r in rig.requests)
    common = {"instance": "one", "observation": SEEN}
    assert plain == common | {"op": "act", "after": 0, "applied": [REST], "stamp": 100.125}
    assert full == common | {
        "op": "filter",
        "after": 1,
        "applied": [7],
        "proposed": [0.5],
        "cost": 1.0,
        "stamp": 100.125,
        "stamps": [100.25, 100.125],
        "sent": 100.25,
    }


def test_the_actions_in_flight_are_told(monkeypatch):
    rig = Rig(monkeypatch, action_delay=1.5 * PERIOD)
    for reply in (GOOD, None, GOOD):
        rig.step(reply, cost=0)
    request = rig.requests[-1]
    assert (request["delay"], request["in_flight"].tolist()) == (1.5 * PERIOD, [[9], [4]])
    assert (request["applied"], request["cost"], request["after"]) == ([4], 0, 1)


@pytest.mark.parametrize(
    ("applied", "reason", "speed"),
    [(9.1, "timeout", 4), (5, "timeout", REST), (math.nan, "non_finite_input", 4)],
)
def test_only_a_takeover_voids_the_stop_plan(rig, applied, reason, speed):
    rig.step()
    step = rig.step(None, applied=[applied])
    assert (step.reason, step.action[0]) == (reason, speed)


def test_a_proposal_that_is_not_a_number_is_not_sent(rig):
    assert rig.step(action=[math.nan]).reason == "non_finite_input"
    assert not rig.requests


@pytest.mark.parametrize(
    ("proposed", "answer", "returned"),
    [
        (np.float64(0.1), 0.1, np.float64(0.1)),
        (np.float32(0.1), 0.1, np.float32(0.1)),
        (1, 1, np.float32(1)),
        (np.float64(0.1), 0.2, np.float32(0.2)),
        (10.1 + 1e-9, 10.1, np.float64(10.1)),
        (-10 - 1e-9, -10, np.float64(-10)),
    ],
)
def test_an_action_that_passes_is_not_even_rounded(rig, proposed, answer, returned):
    action = rig.step(GOOD | {"action": np.float32([answer])}, action=[proposed]).action
    assert (action[0], action.dtype) == (returned, returned.dtype)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"action": [1, 2]}, "^action has shape"),
        ({"applied": [1, 2]}, "^applied has shape"),
        ({"cost": "high"}, "^cost must"),
        ({"stamp": "now"}, "^stamp must"),
        ({"stamp": {}}, "^stamp lacks a, b$"),
        ({"stamp": {"a": 1, "b": "now"}}, "^b's stamp must"),
    ],
)
def test_a_mistake_is_named(rig, options, cause):
    with pytest.raises(RequestError, match=cause):
        rig.step(**options)


def test_every_step_is_recorded(rig):
    written = []
    rig.client._recorder = SimpleNamespace(write=lambda *row: written.append(row))
    step = rig.step()
    assert written == [(0, rig.requests[0] | {"seq": 1}, vars(step))]


def test_stamps_that_are_all_alike_are_sent_as_one(rig):
    rig.step(stamp=dict.fromkeys(SEEN, rig.robot_time))
    assert rig.requests[0]["stamp"] == 100
    assert "stamps" not in rig.requests[0]
