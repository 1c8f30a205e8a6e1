"""Times calls for latency.py, with whichever version of `bridge` is on the path.

Its arguments are ENDPOINT OP DELAY REQUESTS. For each line "COUNT PERIOD" of standard input, it
makes the next calls on that schedule, and prints "SECONDS,INTERVENED" for each.
"""

import sys
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import msgpack
import numpy as np
import zmq

from bridge import Client
from bridge.timing import paced


def as_array(packed: dict) -> dict | np.ndarray:
    if "dtype" not in packed:
        return packed
    return np.frombuffer(packed["data"], packed["dtype"]).reshape(packed["shape"])


def connect(endpoint: str, op: str, delay: float, request_bytes: int) -> Callable[[dict], bool]:
    if op == "echo":
        socket, payload = zmq.Context.instance().socket(zmq.DEALER), bytes(request_bytes)
        socket.connect(endpoint)
        return lambda _: bool(socket.send(payload) or socket.recv() != payload)
    client = Client(endpoint, deadline=1, action_delay=delay, max_misses=1)

    def call(request: dict) -> bool:
        if op == "check":
            client.check(request["observation"], actions=request["actions"])
            return False
        if op == "act":
            step = client.act(request["observation"])
        else:
            step = client.filter(request["observation"], request["action"])
        if step.fallback:
            raise SystemExit(f"a fallback is no round trip: {step.reason}")
        return step.intervened

    return call


def main(endpoint: str, op: str, delay: str, file: str) -> None:
    requests = msgpack.unpackb(Path(file).read_bytes(), object_hook=as_array)
    for one in requests:
        one["action"] = np.float32(one["action"])
        one["actions"] = np.float32(one["actions"]).reshape(-1, len(one["action"]))
    size = sum(field.nbytes + 48 for field in requests[0]["observation"].values())
    call, requests = connect(endpoint, op, float(delay), size), cycle(requests)
    for count, period in map(str.split, sys.stdin):
        results = []
        for _, request in zip(paced(float(period), int(count)), requests, strict=False):
            start = time.perf_counter()
            intervened = call(request)
            results.append(f"{time.perf_counter() - start},{int(intervened)}")
        print(*results, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
