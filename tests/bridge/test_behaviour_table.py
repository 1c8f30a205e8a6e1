"""Walks every row of the table in docs/safety.md, against a real server."""

import math
import re
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from bridge import Client, Reason
from bridge.launch import launch
from bridge.remote import Remote
from sim.hil.relay import relayed

MANUAL = (Path(__file__).parents[2] / "docs" / "safety.md").read_text(encoding="utf-8")
TABLE = MANUAL.split("## What happens when")[1].split("\n## ")[0]
ROWS = [
    [cell.strip().replace("`", "") for cell in line.strip("|").split("|")]
    for line in re.findall(r"^\|.*", TABLE, re.MULTILINE)[2:]
]
CASES = [
    pytest.param(situation, mode, *rest, id=f"{situation}, {mode}")
    for situation, modes, *rest in ROWS
    for mode in (["on", "monitor", "off"] if modes == "any" else modes.split(", "))
]


@pytest.fixture(scope="module")
def servers(toy_file):
    with ExitStack() as stack:
        modes = ("on", "monitor", "off")
        yield {m: stack.enter_context(launch(toy_file, "--shield", m)).endpoint for m in modes}


def provoke(situation, client, relay, clock, sees):
    def with_level(*level):
        return client.act(sees() | {"level": level})

    def in_silence(steps):
        relay.frozen, client.deadline = True, 1e-6
        for _ in range(steps):
            clock.now += 0.001
            step = client.act(sees())
        return step

    def after(action):
        action()
        return client.act(sees())

    def forget():
        client._link.ask({"op": "bye"}, time.monotonic() + 10)

    def garble():
        client._link.ask = lambda *_: {"action": "full ahead"}

    def miscount():
        client._after = 10**6

    def restart():
        client.server = replace(client.server, instance="an earlier one")

    return {
        "Nothing risky ahead": lambda: client.act(sees()),
        "A risky proposal": lambda: client.act(sees(risk=0.9)),
        "A risky proposal, and a safe alternative": lambda: client.act(sees(risk=0.55)),
        "A risky proposal, and no safe alternative": lambda: client.act(sees(risk=0.9)),
        "Unfamiliar input, or disagreement about the action returned": lambda: client.act(
            sees(0.9, 1.5)
        ),
        "The runtime had forgotten this idle client": lambda: after(forget),
        "NaN or infinity in the input": lambda: client.act(sees(echo=math.inf)),
        "A field outside its valid range": lambda: with_level(0.5, 1.5),
        "A stamp older than max_age": lambda: client.act(sees(), stamp=aged(clock)),
        "No stamp newer than at the last step": lambda: client.act(sees(), stamp=clock.now - 0.04),
        "A stamp over 20 ms ahead of the clock": lambda: client.act(sees(), stamp=clock.now + 1),
        "NaN in the output": lambda: with_level(0.5, 0.0),
        "An action out of bounds": lambda: client.act(sees(echo=301)),
        "The model raises an error": lambda: with_level(1.0, 0.5),
        "No reply within the deadline": lambda: in_silence(1),
        "A reply that cannot be read": lambda: after(garble),
        "The runtime refuses the request": lambda: after(miscount),
        "After max_misses timeouts, bad replies or refusals in a row": lambda: in_silence(11),
        "The runtime has restarted": lambda: after(restart),
        "After stop()": lambda: after(client.stop),
    }[situation]()


def aged(clock):
    return {"knobs": clock.now, "level": clock.now, "image": clock.now - 0.13}


@pytest.mark.parametrize(("situation", "mode", "action", "verdict", "reason", "latch"), CASES)
def test_row(servers, toy_sees, clock, situation, mode, action, verdict, reason, latch):
    with (
        relayed(Remote(servers[mode]), seed=0) as relay,
        Client(relay.endpoint, deadline=10, clock=clock, armed=reason != "disarmed") as client,
    ):
        step = client.act(toy_sees(), stamp=clock.now)
        if reason != "disarmed":
            clock.now += 0.04
            step = provoke(situation, client, relay, clock, toy_sees)
        relay.frozen = False

    origin = {10: "stop plan", -1: "rest"}.get(step.action[0], "policy's")
    assert ("shield's" if step.intervened else origin) == action
    assert step.fallback == (action in ("stop plan", "rest"))
    assert (step.verdict, step.reason, step.latched) == (verdict, reason, latch == "yes")


def test_the_manual_explains_every_reason():
    assert [reason for reason in Reason if f"`{reason}`" not in MANUAL] == []
