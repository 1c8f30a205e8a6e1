"""The service, spoken to in raw messages as a client in another language would."""

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge import Shield
from bridge.transport import protocol
from runtime.policy import Policy
from runtime.service import Service
from runtime.sessions import IDLE_SECONDS

ALICE, BOB, CAROL = ("a" * 16, "b" * 16, "c" * 16)


@pytest.fixture(scope="module")
def policy(toy_file):
    return Policy(toy_file)


@pytest.fixture(scope="module")
def act(toy_robot, toy_sees):
    def request(service, seq=1, after=0, client=ALICE, **changes):
        observation = toy_robot.conform(toy_sees())
        message = {"v": 1, "op": "act", "client": client, "seq": seq, "after": after}
        return message | {"instance": service.info.instance, "observation": observation} | changes

    return request


def send(service, message):
    return protocol.decode(service.handle(protocol.decode(protocol.encode(message))))


def test_a_retry_does_not_advance_the_state_twice(policy, act):
    service = Service(policy, Shield.ON)
    history = [(1, 0), (2, 1), (2, 1), (3, 1), (4, 3)]
    counts = [send(service, act(service, seq, after))["action"][0] for seq, after in history]
    assert counts == [1, 2, 2, 2, 3]
    assert send(service, act(service, 2, 1))["error"] == "out_of_order"
    assert send(service, act(service, 5, 4))["action"][0] == 4


def test_when_full_it_refuses_newcomers_until_a_client_has_been_idle(policy, act):
    service = Service(policy, Shield.ON, max_clients=2)
    service.answer(act(service, client=ALICE), now=0)
    service.answer(act(service, client=BOB), now=1)
    assert service.answer(act(service, client=CAROL), now=IDLE_SECONDS)["error"] == "full"
    later = IDLE_SECONDS + 0.5
    assert service.answer(act(service, client=CAROL), now=later)["action"][0] == 1
    assert service.answer(act(service, 2, 1, client=BOB), now=later)["action"][0] == 2


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"v": 2}, "version", "protocol 1, not 2"),
        ({"op": "kill"}, "bad_request", "op must be"),
        ({"client": "short"}, "bad_request", "16 to 64"),
        ({"observation": {}}, "bad_request", "lacks knobs"),
        ({"delay": 0.11}, "bad_request", "delay"),
        ({"delay": float("nan")}, "bad_request", "delay"),
        ({"delay": 0.05, "in_flight": [[0, 0]]}, "bad_request", "needs 2 actions"),
        ({"op": "check", "actions": np.zeros((5, 2))}, "bad_request", "1 to 4"),
        ({"op": "check", "actions": [[0, 999]]}, "out_of_range", ""),
        ({"applied": [0, float("nan")]}, "non_finite_input", ""),
    ],
)
def test_the_server_makes_its_own_checks(policy, act, changes, error, cause):
    service = Service(policy, Shield.ON)
    reply = send(service, act(service, 7, **changes))
    assert (reply["error"], reply["seq"]) == (error, 7)
    assert cause in reply["message"]


KEYS = "v op client seq after instance observation applied delay in_flight actions stamp cost"
JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats()
    | st.sampled_from(["act", "check", "hello", "status", "bye", "subgoal", BOB, b"\0"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["knobs"]), inner),
)


@given(st.dictionaries(st.sampled_from(KEYS.split()), JUNK, min_size=1, max_size=3))
def test_no_request_breaks_it_or_touches_another_client(policy, act, changes):
    service = Service(policy, Shield.ON)
    send(service, act(service, 1))
    reply = send(service, act(service, client=BOB) | changes)
    assert reply.get("error") != "internal"
    assert send(service, act(service, 2, 1))["action"][0] == 2


def test_status_counts_and_names_no_client(policy, act, toy_robot, toy_sees):
    service = Service(policy, Shield.ON)
    send(service, act(service, 1, observation=toy_robot.conform(toy_sees(risk=0.9))))
    service.handle({})
    status = send(service, act(service, op="status", client=BOB))
    assert (status["healthy"], status["clients"], status["interventions"]) == (True, 1, 1)
    assert (status["verdicts"], status["errors"]) == ({"unsafe": 1}, {"bad_request": 1})
    assert ALICE.encode() not in msgpack.packb(status)

    send(service, act(service, 2, observation=toy_robot.conform(toy_sees() | {"level": [1, 1]})))
    assert not send(service, act(service, op="status"))["healthy"]
