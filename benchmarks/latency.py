"""The shielded round trip, against the same module in eager PyTorch and a bare ZeroMQ echo.

All are paced at the control period, and take turns in short blocks so that they share the
machine's moods. The inputs are those of a real episode, interventions included.
"""

import sys
import time
from contextlib import ExitStack

import tyro
import zmq
from common import ROOT, SHIPPED, memory_mb, save

from bridge import Client, Shield
from bridge.launch import launch, ready
from bridge.remote import Remote
from bridge.timing import paced, percentiles_ms
from bridge.transport import protocol
from runtime.access import Access, listen
from runtime.policy import Policy, locate
from runtime.server import serve
from runtime.service import Service
from runtime.signature import Outputs
from sim.evaluation.drive import connect, drive
from sim.plant import Plant
from sim.tasks import POINT_GOAL

ANY_PORT = Access(bind="tcp://127.0.0.1:0")
BLOCK = 50


def serve_eagerly() -> None:
    """The same server, with the torch module in onnxruntime's place."""
    import torch

    from training.export.pipeline import load
    from training.runs.folder import Run

    run = Run(ROOT / "policies" / SHIPPED)
    graph = load(run, run.config()).graph

    class Eager(Policy):
        @torch.inference_mode()
        def run(self, feed: dict) -> Outputs:
            return Outputs(
                *(x.numpy() for x in graph({n: torch.tensor(x) for n, x in feed.items()}))
            )

    serve(Service(Eager(locate(SHIPPED)), Shield.ON), ANY_PORT)


def echo() -> None:
    with listen(ANY_PORT) as router:
        print("ready", router.getsockopt_string(zmq.LAST_ENDPOINT), flush=True)
        while True:
            router.send_multipart(router.recv_multipart())


def main(episodes: int = 2) -> None:
    plant = Plant(POINT_GOAL)
    with ExitStack() as stack:
        ours = stack.enter_context(launch(SHIPPED))
        eager, bare = (stack.enter_context(ready([sys.executable, __file__, r])) for r in ROLES)
        with connect(Remote(ours.endpoint), plant) as client:
            moments = [m for seed in range(episodes) for m in drive(client, plant, seed).moments]
        socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.DEALER))
        socket.connect(bare.endpoint)
        request = protocol.encode({"observation": client.spec.conform(moments[0].observation)})
        calls = {
            "onnx": stack.enter_context(Client(ours.endpoint, deadline=1)).act,
            "eager": stack.enter_context(Client(eager.endpoint, deadline=1)).act,
            "echo": lambda _: (socket.send(request), socket.recv()),
        }
        times: dict[str, list[float]] = {name: [] for name in calls}
        for first in range(0, len(moments), BLOCK):
            for name, call in calls.items():
                ticks = paced(client.spec.control_period, BLOCK)
                for _, moment in zip(ticks, moments[first : first + BLOCK], strict=True):
                    start = time.perf_counter()
                    call(moment.observation)
                    times[name].append(time.perf_counter() - start)
        resident = memory_mb(ours.process.pid, "VmHWM")

    ms = {name: percentiles_ms(seconds) for name, seconds in times.items()}
    result = {
        "policy_hash": client.server.policy_hash,
        "requests": len(moments),
        "interventions": sum(moment.step.intervened for moment in moments),
        **{f"{name}_ms": levels for name, levels in ms.items()},
        "eager_over_onnx": round(ms["eager"]["p50"] / ms["onnx"]["p50"], 2),
        "onnx_over_echo": round(ms["onnx"]["p50"] / ms["echo"]["p50"], 2),
        "peak_resident_mb": resident,
    }
    save("latency", result)


ROLES = {"eager": serve_eagerly, "echo": echo}

if __name__ == "__main__":
    if sys.argv[-1] in ROLES:
        ROLES[sys.argv[-1]]()
    else:
        tyro.cli(main)
