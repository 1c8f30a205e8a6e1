"""The server process: one thread that answers one request at a time."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from collections import deque
from itertools import count
from pathlib import Path

import zmq

from bridge.errors import ForestallError, ProtocolError
from bridge.recording import Header, Recorder
from bridge.transport import protocol
from bridge.transport.protocol import Message
from runtime.access import Access, listen
from runtime.service import Service
from runtime.sessions import MAX_CLIENTS
from runtime.warm_up import WarmUpTimer

_POLL_MS = 200
_DEFERRED_OPS = ("check", "subgoal")


def serve(service: Service, access: Access, record: Path | None = None) -> None:
    """Print a ready line that ends with the endpoint, then answer until SIGTERM or Ctrl-C."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())

    with listen(access) as router:
        header = Header(service.info.robot, service.info)
        service.recorder = Recorder(_vacant(record), header) if record else None
        router.rcvtimeo = _POLL_MS
        gc.freeze()  # Later collections then skip all that start-up made, and stay short.
        info, endpoint = service.info, router.getsockopt_string(zmq.LAST_ENDPOINT)
        print(f"ready: {info.policy}, shield {info.shield}, at {endpoint}", flush=True)
        _tell_systemd("READY=1")
        try:
            _answer_until(stopping, router, service)
        finally:
            if service.recorder:
                service.recorder.close()


def _answer_until(stopping: threading.Event, router: zmq.Socket, service: Service) -> None:
    """Put off questions that steer no robot for as long as anything else is waiting."""
    deferred: deque[tuple[bytes, Message]] = deque()
    timer, warm_up, last_step = WarmUpTimer(service.info.robot.control_period), None, b""
    while not stopping.is_set():
        if warm_up and not deferred and _quiet_until(router, warm_up):
            service.rehearse(protocol.decode(last_step))
            warm_up = None
        try:
            peer, *frames = router.recv_multipart(zmq.NOBLOCK if deferred else 0)
        except zmq.Again:
            if not deferred:
                continue
            peer, request = deferred.popleft()
            reply = service.handle(request)
        else:
            arrival = time.monotonic()
            try:
                request = protocol.decode(frames[0] if len(frames) == 1 else b"")
            except ProtocolError as error:
                reply = service.refuse({}, "bad_request", error)
            else:
                if str(request.get("op")) not in _DEFERRED_OPS:
                    reply = service.handle(request)
                    if request.get("op") in ("act", "filter"):
                        warm_up = timer.next(arrival, time.monotonic() - arrival)
                        last_step = frames[0]
                elif len(deferred) < MAX_CLIENTS:
                    deferred.append((peer, request))
                    continue
                else:
                    reply = service.refuse(request, "busy", f"{MAX_CLIENTS} checks are waiting")
        router.send(peer, zmq.SNDMORE)
        router.send(reply)


def _quiet_until(router: zmq.Socket, moment: float) -> bool:
    """Wait for that moment, unless a request comes first. Polls count whole milliseconds."""
    if router.poll(max(0, int(1000 * (moment - time.monotonic())))):
        return False
    time.sleep(max(0.0, moment - time.monotonic()))
    return not router.poll(0)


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


def _vacant(path: Path) -> Path:
    """Return the path or, as after a restart, the first of NAME-2, NAME-3... that is free."""
    if not path.is_file():
        return path
    names = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    vacant = next(name for name in names if not os.path.lexists(name))
    print(f"{path} exists, so this recording is {vacant}", file=sys.stderr)
    return vacant


def _tell_systemd(news: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(news.encode(), "\0" + address[1:] if address[0] == "@" else address)
