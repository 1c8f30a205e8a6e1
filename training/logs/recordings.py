"""Tracks from our MCAP recordings: one for each client."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from bridge import recording
from bridge.spec import RobotSpec
from bridge.transport.protocol import Message
from training.logs.track import Track


def read_recording(path: Path) -> list[Track]:
    clients: dict[int, _Columns] = {}
    for header, row in recording.read(path):
        if row["client"] not in clients:
            clients[row["client"]] = _Columns(header.robot)
        clients[row["client"]].add(row)
    return [columns.track(str(path)) for columns in clients.values()]


class _Columns:
    """Packs rows into bytes as they come; an array per row would take ten times the memory."""

    def __init__(self, robot: RobotSpec) -> None:
        self._robot, self._numbers = robot, bytearray()
        self._fields: dict[str, bytearray] = defaultdict(bytearray)

    def add(self, row: Message) -> None:
        for name, value in row["observation"].items():
            self._fields[name] += value.tobytes()
        action, applied = row["action"], row.get("applied")
        if delay := row.get("delay"):
            # This period runs the rest of the oldest action in flight, and then the next.
            oldest, second = np.vstack([row["in_flight"], action])[:2]
            share = delay / self._robot.control_period - (len(row["in_flight"]) - 1)
            action, applied = share * oldest + (1 - share) * second, None
        applied = np.full_like(action, math.nan) if applied is None else applied
        # A stamp is that of the oldest sensor, which may be slower than the control loop.
        numbers = [row.get("sent", row["stamp"]), row.get("cost"), row["after"], *action, *applied]
        self._numbers += np.array(numbers, float).tobytes()

    def track(self, source: str) -> Track:
        robot, size = self._robot, self._robot.action.size
        table = np.frombuffer(self._numbers).reshape(-1, 3 + 2 * size)
        (stamp, cost, after), (action, applied) = table[:, :3].T, np.hsplit(table[:, 3:], 2)
        # The next row knows better what ran, as when someone took over.
        told = np.isfinite(applied[1:]).all(axis=1) & (after[1:] > 0)
        action[:-1][told] = applied[1:][told]
        observation = {
            name: np.frombuffer(self._fields[name], field.dtype).reshape(-1, *field.shape)
            for name, field in robot.observation.items()
        }
        return Track(source, robot, stamp, observation, action, cost, after > 0)
