"""The client against real servers. The toy policy's first action counts its state's steps."""

import math
import select
import signal
import socket
import socketserver
import threading
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from bridge import Client, Expect, Field, MismatchError, RequestError, UnreachableError, Watchdog
from bridge.launch import launch
from bridge.remote import Remote
from sim.hil.relay import LinkFaults, relayed

PATIENT, HASTY = 10.0, 0.05
PLAN = [[10, 1], [20, 2], [30, 3]]
REST = [-1, 0.5]


def test_the_handshake_describes_the_robot(toy, toy_robot):
    assert toy.spec == toy_robot


def test_images_arrive_and_fields_go_by_name(toy, toy_sees):
    observation = dict(reversed(toy_sees(echo=2, brightness=200).items())) | {"extra": "ignored"}
    step = toy.act(observation, applied=[0, 0])
    assert step.action.tolist() == [1, 202]
    assert step.subgoal is None


def test_each_client_has_its_own_state_and_only_act_advances_it(toy, toy_server, toy_sees):
    with Client(toy_server.endpoint, deadline=PATIENT) as other:
        counts = [who.act(toy_sees()).action[0] for who in (toy, toy, other, toy, other)]
        toy.subgoal(toy_sees())
        toy.check(toy_sees(), actions=[[0, 0]])
        other.reset()
        counts += [who.act(toy_sees()).action[0] for who in (toy, other)]
    assert counts == [1, 2, 1, 3, 2, 4, 1]


def test_the_policy_is_told_what_really_ran(toy, toy_sees):
    def told(**options):
        return 1000 * toy.act(toy_sees(), **options).action[1]

    assert told() == pytest.approx(REST[1])
    toy.act(toy_sees(echo=200), applied=[0, 0])
    assert told() == pytest.approx(200)
    assert told(applied=[0, -7]) == pytest.approx(-7)
    fallback = toy.act(toy_sees(echo=math.nan))
    assert told() == pytest.approx(fallback.action[1])


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"level": None}, {}, "level must hold numbers"),
        ({"level": [0.5]}, {}, r"level has shape \(1,\), expected \(2,\)"),
        ({"level": [[0.5], [0.5, 1]]}, {}, "level is not a rectangular"),
        ({"image": np.zeros((64, 64, 3))}, {}, "image has dtype float64"),
        ({}, {"applied": [1, 2, 3]}, "applied has shape"),
        ({}, {"stamp": {"knobs": 1.0}}, "stamp lacks level, image"),
        ({}, {"cost": "high"}, "cost must hold numbers"),
    ],
)
def test_a_mistake_raises_and_names_the_field(toy, toy_sees, change, options, cause):
    with pytest.raises(RequestError, match=cause):
        toy.act(toy_sees() | change, **options)
    assert toy.act(toy_sees()).action[0] == 1


def test_other_mistakes(toy, toy_sees, toy_server):
    with pytest.raises(RequestError, match="lacks level, image"):
        toy.act({"knobs": [0, 0, 0]})
    with pytest.raises(RequestError, match="either"):
        toy.check(toy_sees())
    with pytest.raises(RequestError, match="no check_subgoal"):
        toy.check(toy_sees(), subgoal=[0, 0])
    with pytest.raises(RequestError, match="1 to 4"):
        toy.check(toy_sees(), actions=np.zeros((5, 2)))
    with pytest.raises(RequestError, match=r"allows 0 to 0\.1 s"):
        Client(toy_server.endpoint, action_delay=0.11)
    with pytest.raises(RequestError, match="deadline"):
        Client(toy_server.endpoint, deadline=math.nan)


@pytest.mark.parametrize(("echo", "actions"), [(math.nan, [[0, 0]]), (0, [[0, math.inf]])])
def test_a_check_that_cannot_be_made_is_unknown(toy, toy_sees, echo, actions):
    check = toy.check(toy_sees(echo=echo), actions=actions)
    assert (check.verdict, check.reason) == ("unknown", "non_finite_input")


def test_the_stop_plan_is_played_by_elapsed_time(toy_server, toy_sees, clock):
    with Client(toy_server.endpoint, deadline=PATIENT, clock=clock) as client:
        start = clock.now
        client.act(toy_sees())
        played = []
        for periods in (0.9, 1.1, 3.0, 4.0, 500.0):
            clock.now = start + periods * client.spec.control_period
            played.append(client.act(toy_sees(echo=math.nan)).action.tolist())
    assert played == [PLAN[0], PLAN[0], PLAN[2], REST, REST]


def test_a_takeover_makes_the_stop_plan_void(toy, toy_sees):
    toy.act(toy_sees())
    assert toy.act(toy_sees(echo=math.nan), applied=[5, 50]).action.tolist() == REST


def test_reporting_a_delayed_or_rounded_action_of_ours_is_no_takeover(toy_server, toy_sees, clock):
    with Client(toy_server.endpoint, deadline=PATIENT, action_delay=0.08, clock=clock) as client:
        returned = [client.act(toy_sees(echo=echo)).action for echo in (-200, 0, 200)]
        step = client.act(toy_sees(echo=math.nan), applied=returned[0].round(), cost=np.True_)
        assert step.action.tolist() == PLAN[0]
        assert client._history.in_flight[0].tolist() == returned[2].tolist()


def test_a_step_expires_half_a_period_after_its_own(toy_server, toy_sees, clock):
    with Client(toy_server.endpoint, clock=clock) as client:
        assert client.deadline == 0.02
        assert client.act(toy_sees()).expires == pytest.approx(clock.now + 0.06)


def test_a_slow_sensor_may_repeat_its_stamp_until_it_is_stale(toy_server, toy_sees, clock):
    with Client(toy_server.endpoint, deadline=PATIENT, clock=clock) as client:
        slow, reasons = clock.now, []
        for _ in range(3):
            stamps = {"knobs": clock.now, "level": clock.now, "image": slow, "unused": 0.0}
            step = client.act(toy_sees(), stamp=stamps)
            reasons.append((step.verdict, step.reason, step.fallback))
            clock.now += 0.07
    # The toy's file has format 1, which cannot align a late field.
    late = ("unknown", "stale_sensor")
    assert reasons == [("safe", "ok", False), (*late, False), (*late, True)]


def test_a_late_reply_is_never_used_and_advances_nothing(toy_server, toy_sees):
    with (
        relayed(Remote(toy_server.endpoint), seed=0) as relay,
        Client(relay.endpoint, deadline=PATIENT) as client,
    ):
        client.act(toy_sees())
        relay.frozen, client.deadline = True, HASTY
        late = [client.act(toy_sees(echo=111)) for _ in range(2)]
        relay.frozen, client.deadline = False, PATIENT
        step = client.act(toy_sees(echo=7), applied=[0, 0])
    assert [(s.fallback, s.reason, s.verdict) for s in late] == [(True, "timeout", "unknown")] * 2
    assert step.action.tolist() == [2, 7]


def test_over_a_bad_link_the_state_counts_exactly_the_replies_used(toy_server, toy_sees):
    with (
        relayed(Remote(toy_server.endpoint), seed=1) as relay,
        Client(relay.endpoint, deadline=HASTY, max_misses=1000) as client,
    ):
        relay.faults = LinkFaults(jitter=0.03, loss=0.2)
        steps = {i: client.act(toy_sees(echo=i), applied=[0, 0]) for i in range(60)}
    used = {i: step.action.tolist() for i, step in steps.items() if not step.fallback}
    assert 0 < len(used) < 60
    assert list(used.values()) == [[count, i] for count, i in enumerate(used, start=1)]


def test_a_frozen_server_latches_a_stop_that_only_rearm_clears(toy_file, toy_sees):
    with (
        launch(toy_file) as server,
        Client(server.endpoint, deadline=HASTY, max_misses=3) as client,
    ):
        server.process.send_signal(signal.SIGSTOP)
        missed = [client.act(toy_sees()) for _ in range(3)]
        server.process.send_signal(signal.SIGCONT)
        client.deadline = PATIENT
        client.reset()
        held = client.act(toy_sees())
        client.rearm()
        assert not client.act(toy_sees()).fallback
    assert [step.latched for step in missed] == [False, False, True]
    assert (held.latched, held.reason) == (True, "repeated_misses")


def test_a_restart_is_noticed_and_the_shield_cannot_change_unseen(toy_file, toy_sees):
    with launch(toy_file) as first:
        client = Client(first.endpoint, deadline=HASTY, connect_timeout=0.3)
        first.process.kill()
    with client:
        assert client.act(toy_sees()).reason == "timeout"
        with pytest.raises(UnreachableError):
            client.rearm()
        client.deadline, client._connect_timeout = PATIENT, PATIENT
        with launch(toy_file, "--shield", "off", bind=first.endpoint):
            step = client.act(toy_sees())
            assert (step.reason, step.latched) == ("server_restarted", True)
            with pytest.raises(MismatchError, match="shield mode is off"):
                client.rearm()
        with launch(toy_file, bind=first.endpoint):
            assert client.act(toy_sees()).latched
            client.rearm()
            assert client.act(toy_sees()).action[0] == 1


def test_closing_does_not_wait_for_a_dead_server(toy_file, toy_sees):
    with launch(toy_file) as server:
        client = Client(server.endpoint, deadline=HASTY)
        server.process.kill()
    client.act(toy_sees())
    start = time.monotonic()
    client.close()
    assert time.monotonic() - start < PATIENT  # ZeroMQ's own default is to wait for ever.


def test_no_handshake_raises():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match="no runtime answered"):
            Client(f"tcp://127.0.0.1:{silent.getsockname()[1]}", connect_timeout=0.1)


def test_expectations(toy, toy_server, toy_robot):
    right = Expect(toy_robot, toy.server.policy_hash[:8].upper(), "on")
    for expect in (right, Expect("toy", "toy")):
        with Client(toy_server.endpoint, expect=expect) as client:
            assert client.server == toy.server

    feet = {**toy_robot.observation, "knobs": Field((3,), unit="ft", frame="body")}
    for expect, cause in [
        (Expect(robot="car"), "robot is toy"),
        (Expect(robot=replace(toy_robot, observation=feet)), "field knobs"),
        (Expect(robot=replace(toy_robot, control_period=0.02)), "control period"),
        (Expect(policy=toy.server.policy_hash[:3]), "policy"),
        (Expect(shield="monitor"), "shield mode is on"),
    ]:
        with pytest.raises(MismatchError, match=cause):
            Client(toy_server.endpoint, expect=expect)


def test_a_stamp_or_a_command_that_is_barely_off_stops_nothing(client, scene):
    step = client.filter(scene(), [1.005, -1.005], stamp=time.monotonic() + 0.002)
    assert (step.action.tolist(), step.reason, step.intervened) == ([1, -1], "ok", False)
    assert client.check(scene(), actions=[[1.005, 0]]).verdict == "safe"
    assert client.filter(scene(), [1.5, 0]).reason == "out_of_range"
    assert client.act(scene(), stamp=time.monotonic() + 4300).reason == "future_stamp"


@pytest.mark.parametrize("clock", [time.time, lambda: 0.0], ids=["wall", "simulator"])
def test_the_watchdog_takes_over_on_any_clock(toy_server, toy_sees, clock):
    sent = []
    with (
        Client(toy_server.endpoint, deadline=1, clock=clock) as client,
        Watchdog(client.spec, lambda action: sent.append(action.tolist())) as watchdog,
    ):
        watchdog.apply(client.act(toy_sees(), applied=[0, 0]))
    assert (sent[0], sent[-1]) == ([1, 0], REST)


def test_a_connection_that_has_gone_silent_is_given_up_for_a_new_one(toy_server, toy_sees):
    with Proxy(toy_server.endpoint) as proxy, Client(proxy.endpoint, deadline=HASTY) as client:
        proxy.swallow()
        while not client.act(toy_sees()).latched:
            pass
        client.deadline = client._connect_timeout = PATIENT
        client.rearm()
        assert not client.act(toy_sees()).fallback


class Proxy(socketserver.ThreadingTCPServer):
    """After `swallow`, open connections carry nothing, as while TCP backs off after an outage."""

    daemon_threads = True

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.outages = ("127.0.0.1", int(endpoint.rpartition(":")[2])), 0
        self.endpoint = f"tcp://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def swallow(self):
        self.outages += 1

    def finish_request(self, near, _):
        born = self.outages
        with socket.create_connection(self.target) as far, suppress(OSError):
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(1 << 16):
                if self.outages == born:
                    (far if ready is near else near).sendall(data)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
