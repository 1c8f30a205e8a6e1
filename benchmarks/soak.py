"""A million requests from eight clients, with malformed messages mixed in.

Each client replays an episode of its own over and over. Every reply must be, to the byte, the one
that it got when it was alone, which depends on the state that the server keeps for it. Clients do
not wait for their control period: at 25 Hz this would take 83 minutes, and load the server less.
"""

import time

import numpy as np
import tyro
import zmq
from common import SHIPPED, memory_mb, save

from bridge.launch import launch
from bridge.remote import Remote
from bridge.transport import protocol
from bridge.transport.link import dealer
from sim.evaluation.drive import connect, drive
from sim.plant import Plant
from sim.tasks import POINT_GOAL

CLIENTS = 8
MALFORMED_SHARE = 0.1


class Robot:
    def __init__(self, context: zmq.Context, endpoint: str, number: int) -> None:
        plant = Plant(POINT_GOAL)
        with connect(Remote(endpoint), plant) as client:
            moments = drive(client, plant, seed=number).moments
        self.script = [(client.spec.conform(m.observation), m.step) for m in moments]
        self.server = client.server
        self.header = {"op": "act", "client": f"{number:032}", "instance": self.server.instance}
        self.socket = dealer(context, endpoint, None, None)
        self.socket.rcvtimeo = 10_000
        self.rng = np.random.default_rng(number)
        self.steps = self.malformed = self.wrong = 0
        self.expected = None

    def send(self) -> None:
        index = self.steps % len(self.script)
        observation, self.expected = self.script[index]
        numbers = {"seq": self.steps + 1, "after": self.steps if index else 0}
        request = self.header | numbers | {"observation": observation}
        if index:
            request["applied"] = self.script[index - 1][1].action
        if self.rng.random() < MALFORMED_SHARE:
            self.expected = None
            self.socket.send(self.spoil(request))
        else:
            self.socket.send(protocol.encode(request))

    def spoil(self, request: dict) -> bytes:
        whole, fields = protocol.encode(request), request["observation"]
        ways = [
            lambda: self.rng.bytes(self.rng.integers(2000)),
            lambda: whole[: self.rng.integers(len(whole))],
            lambda: b"\x91" * 5000,
            lambda: whole.replace(b"float32", b"object_"),
            lambda: protocol.encode(request | {"v": 99}),
            lambda: protocol.encode(request | {"seq": "next"}),
            lambda: protocol.encode(request | {"observation": fields | {"gyro": np.zeros(4)}}),
            lambda: protocol.encode(
                request | {"observation": fields | {"goal": np.full(2, np.nan)}}
            ),
        ]
        return ways[self.rng.integers(len(ways))]()

    def receive(self) -> None:
        reply, step = protocol.decode(self.socket.recv()), self.expected
        if step is None:
            self.malformed += 1
            self.wrong += reply.get("error", "internal") == "internal"
        else:
            self.steps += 1
            same = (np.array_equal(reply.get(k), getattr(step, k)) for k in ("action", "subgoal"))
            self.wrong += not all(same)


def main(requests: int = 1_000_000) -> None:
    with launch(SHIPPED) as server, zmq.Context() as context:
        robots = [Robot(context, server.endpoint, number) for number in range(CLIENTS)]
        rounds, memory, start = requests // CLIENTS, [], time.monotonic()
        for robot in robots:
            robot.send()
        for done in range(1, rounds + 1):
            for robot in robots:
                robot.receive()
                if done < rounds:
                    robot.send()
            if done % max(1, rounds // 10) == 0:
                memory.append(memory_mb(server.process.pid))
                print(f"{done * CLIENTS:,} requests, {memory[-1]} MB", flush=True)
        for robot in robots:
            robot.socket.close()
    result = {
        "policy_hash": robots[0].server.policy_hash,
        "requests": sum(robot.steps + robot.malformed for robot in robots),
        "malformed": sum(robot.malformed for robot in robots),
        "wrong_replies": sum(robot.wrong for robot in robots),
        "server_exit_status": server.process.returncode,
        "minutes": round((time.monotonic() - start) / 60, 1),
        "resident_mb_at_each_tenth": memory,
    }
    save("soak", result)


if __name__ == "__main__":
    tyro.cli(main)
