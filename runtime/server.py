"""The server process: one thread that answers one request at a time."""

import gc
import os
import signal
import socket
import threading
from pathlib import Path

import zmq

from bridge.errors import ForestallError
from bridge.recording import Header, Recorder
from runtime.access import Access, listen
from runtime.service import Service

_POLL_MS = 200


def serve(service: Service, access: Access, record: Path | None = None) -> None:
    """Print a ready line that ends with the endpoint, then answer until SIGTERM or Ctrl-C."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    with listen(access) as router:
        header = Header(service.info.robot, service.info)
        service.recorder = Recorder(record, header) if record else None
        router.rcvtimeo = _POLL_MS
        gc.freeze()  # Later collections then skip all that start-up made, and stay short.
        info, endpoint = service.info, router.getsockopt_string(zmq.LAST_ENDPOINT)
        print(f"ready: {info.policy}, shield {info.shield}, at {endpoint}", flush=True)
        _tell_systemd("READY=1")
        try:
            while not stopping.is_set():
                try:
                    peer, *frames = router.recv_multipart()
                except zmq.Again:
                    continue
                reply = service.handle(frames[0] if len(frames) == 1 else b"")
                router.send(peer, zmq.SNDMORE)
                router.send(reply)
        finally:
            if service.recorder:
                service.recorder.close()


def claim_cpu(cpu: int | None, priority: int | None) -> None:
    """Pin this process, and make it real-time. Threads started later inherit both."""
    if (cpu, priority) != (None, None) and not hasattr(os, "sched_setaffinity"):
        raise ForestallError("--cpu and --priority need Linux")
    try:
        if cpu is not None:
            os.sched_setaffinity(0, {cpu})
    except (OSError, OverflowError, ValueError):
        raise ForestallError(f"--cpu must be one of {sorted(os.sched_getaffinity(0))}") from None
    try:
        if priority is not None:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
    except (OSError, OverflowError) as error:
        raise ForestallError(
            f"cannot take real-time priority {priority}: {error}. "
            "It must be 1 to 99, and needs CAP_SYS_NICE or an rtprio limit"
        ) from None


def _tell_systemd(news: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(news.encode(), "\0" + address[1:] if address[0] == "@" else address)
