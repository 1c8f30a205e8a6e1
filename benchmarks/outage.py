"""How soon `rearm()` works after the network was down, and whether checks starve control.

It drops all traffic on loopback with nftables, so it runs only in a network namespace of its own:
unshare --net --map-root-user python benchmarks/outage.py
"""

import multiprocessing
import subprocess
import time

import numpy as np
import tyro
from common import SHIPPED, save

from bridge import Client
from bridge.launch import launch
from bridge.timing import paced, percentiles_ms
from sim.plant import Plant
from sim.tasks import POINT_GOAL

DROP = """add table ip outage
add chain ip outage in { type filter hook input priority 0; policy drop; }"""


def keep_checking(endpoint: str, observation: dict) -> None:
    with Client(endpoint, deadline=1) as client:
        while True:
            client.check(observation, subgoal=observation["goal"])


def among_checks(client: Client, plant: Plant, endpoint: str, checkers: int) -> dict:
    spawn, arguments = multiprocessing.get_context("spawn"), (endpoint, plant.observe())
    others = [spawn.Process(target=keep_checking, args=arguments) for _ in range(checkers)]
    for other in others:
        other.start()
    time.sleep(5)
    seconds, fallbacks = [], 0
    for _ in paced(client.spec.control_period, 250):
        observation, start = plant.observe(), time.perf_counter()
        step = client.act(observation)
        seconds.append(time.perf_counter() - start)
        fallbacks += step.fallback
        plant.hold(step.action)
    for other in others:
        other.terminate()
    return {"checkers": checkers, "fallbacks": fallbacks, "act_ms": percentiles_ms(seconds)}


def rearm_after(client: Client, plant: Plant, outage: float) -> float:
    subprocess.run(["nft", DROP], check=True)
    for _ in paced(client.spec.control_period, client.spec.periods(outage)):
        client.act(plant.observe())
    subprocess.run(["nft", "delete table ip outage"], check=True)
    start = time.monotonic()
    client.rearm()
    return time.monotonic() - start


def main(outages: tuple[float, ...] = (30.0, 30.2, 30.4), checkers: int = 4) -> None:
    routes = subprocess.check_output(["ip", "-brief", "link", "show", "up"], text=True)
    if routes:
        raise SystemExit(__doc__)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    plant = Plant(POINT_GOAL)
    plant.reset(seed=0)
    with launch(SHIPPED) as server, Client(server.endpoint, connect_timeout=60) as client:
        result = among_checks(client, plant, server.endpoint, checkers)
        waits = [rearm_after(client, plant, outage) for outage in outages]
    save("outage", result | {"outages_s": outages, "rearm_s": tuple(np.round(waits, 2).tolist())})


if __name__ == "__main__":
    tyro.cli(main)
