"""`training describe`: a first robot file, from a bag's scans, transforms and motion."""

import json
import math
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import tyro

from bridge.chassis import Drive
from bridge.errors import ForestallError
from bridge.robot_file import robot_from
from bridge.ros2 import messages
from training.fit.identify import Windows, identify
from training.logs.bags import COMMAND, ODOMETRY, SCAN, Bag, field_name, open_bag
from training.logs.mounting import better_mounting
from training.logs.segments import unbroken
from training.logs.track import Track
from training.logs.transforms import find_mount

_PERIOD = 0.1
_SAMPLE = 100
"""Messages."""
_UNLIMITED = Drive("omnidirectional", 10.0, 10.0, 12.0, 50.0, 50.0, 50.0, 0.0)
_SIDEWAYS = 0.05
"""Metres a second, commanded and then driven, that show a base to be omnidirectional."""


@dataclass(frozen=True)
class DescribeCommand:
    """Draft a robot file from a ROS bag. It marks what is left for you to fill in."""

    bag: tyro.conf.Positional[Path]
    """A rosbag2 folder, or a .db3, .mcap or .bag file, in which the robot drives and turns."""
    output: Annotated[Path, tyro.conf.arg(aliases=["-o"])]
    """The robot file to write. It must not exist."""
    topics: tuple[tuple[str, str], ...] = ()
    """Where the bag has several: odom, cmd_vel or a lidar's name, each followed by its topic."""

    def __call__(self) -> None:
        if self.output.exists() or not self.output.parent.is_dir():
            raise ForestallError(
                f"cannot write {self.output}: name a new file in a folder that exists"
            )
        with open_bag(self.bag, self.topics) as bag:
            bag.find("cmd_vel", COMMAND)
            _, _, odometry = next(bag.messages(bag.find("odom", ODOMETRY)))
            topics = _lidar_topics(bag, [name for name, _ in self.topics])
            lidars, sources = {}, {}
            for name, topic in topics.items():
                lidars[name], sources[name] = _lidar(
                    bag, topic, messages.read_odometry(odometry).body
                )
            sheet = {"name": "robot", "control_period": _PERIOD, "radius": 0.01, "lidar": lidars}
            robot = robot_from(sheet | {"drive": vars(_UNLIMITED)})
            segments = unbroken(bag.tracks(robot, topics), robot)[0]
        if not segments:
            raise ForestallError(f"{self.bag} has no unbroken stretch of motion")
        for name, scan in robot.lidars.items():
            if better := better_mounting(segments, scan):
                lidars[name]["pose"] = _snapped(better.mount)
                sources[name] = "from the scans alone, to about 5 cm. CHECK IT"
                if (better.start, better.end) != (scan.start, scan.end):
                    sources[name] += (
                        f": they also fit angles from {better.start:.3f} to {better.end:.3f}"
                    )
        self.output.write_text(
            _text(self.output.stem, _drive(segments), lidars, sources, topics), "utf-8"
        )
        print(f"wrote {self.output}; fill in its footprint, and check its drive")


def _lidar_topics(bag: Bag, chosen: list[str]) -> dict[str, str]:
    """Topics in one frame are one lidar. Those with longer names are filtered copies."""
    if names := [name for name in chosen if name not in ("odom", "cmd_vel")]:
        return {name: bag.find(name, SCAN) for name in names}
    by_frame: dict[str, list[str]] = {}
    for topic in bag.topics(SCAN):
        by_frame.setdefault(next(bag.messages(topic))[2].header.frame_id, []).append(topic)
    if len(by_frame) <= 1:
        return {"scan": bag.find("scan", SCAN)}
    topics = (min(copies, key=len) for copies in by_frame.values())
    return {field_name(topic): topic for topic in topics}


def _lidar(bag: Bag, topic: str, body: str) -> tuple[dict[str, Any], str]:
    """Return its table, and where its pose has come from."""
    scans = [message for *_, message in islice(bag.messages(topic), _SAMPLE)]
    first, readings = scans[0], np.concatenate([scan.ranges for scan in scans])
    mount = find_mount(bag, body, messages.frame_name(first.header.frame_id))
    sign = -1 if mount and mount.upside_down else 1
    table = {
        "pose": [round(x, 4) + 0 for x in mount.pose] if mount else [0.0, 0.0, 0.0],
        "angle_min": round(sign * first.angle_min, 5),
        "angle_max": round(sign * first.angle_max, 5),
        "beams": int(np.median([len(scan.ranges) for scan in scans])),
        "range_min": round(first.range_min, 4),
        "range_max": round(first.range_max, 4),
    }
    odd = readings[
        ~((readings > 0) & (readings >= first.range_min) & (readings <= first.range_max))
    ]
    words, counts = np.unique(odd[~np.isneginf(odd)], return_counts=True)
    if not np.isposinf(words).any() and counts.max(initial=0) > 0.02 * len(readings):
        table["no_echo"] = round(float(words[counts.argmax()]), 4)
    return (
        table,
        "from the bag's transforms" if mount else "the bag has no transform for it. CHECK IT",
    )


def _snapped(mount: tuple[float, float, float]) -> list[float]:
    """Most lidars are turned by a whole number of eighths of a turn."""
    x, y, yaw = mount
    eighths = round(yaw / (math.pi / 4)) * math.pi / 4
    return [
        round(x, 2) + 0,
        round(y, 2) + 0,
        round(eighths if abs(yaw - eighths) < 0.07 else yaw, 4) + 0,
    ]


def _drive(segments: list[Track]) -> Drive:
    """Return the least that the robot has shown that it can do."""
    twists = np.vstack([one.observation["twist"] for one in segments]).astype(float)
    commands = np.vstack([one.action for one in segments])
    changes = np.vstack([np.diff(np.abs(one.observation["twist"]), axis=0) for one in segments])

    def most(values: np.ndarray, least: float) -> float:
        return round(max(float(np.quantile(values, 0.995)), least), 2)

    sideways = min(most(np.abs(one[:, 1]), 0) for one in (twists, commands)) > _SIDEWAYS
    shown = Drive(
        kind="omnidirectional",
        speed=most(
            np.maximum(twists[:, 0], np.minimum(commands[:, 0], 1.2 * most(twists[:, 0], 0))), 0.05
        ),
        reverse_speed=most(-twists[:, 0], 0.0),
        turn_rate=most(np.abs(twists[:, 2]), 0.1),
        acceleration=most(changes[:, 0] / _PERIOD, 0.1),
        braking=most(-changes[:, 0] / _PERIOD, 0.1),
        turn_acceleration=most(np.abs(changes[:, 2]) / _PERIOD, 0.2),
        latency=_PERIOD,
    )
    torch.manual_seed(0)
    windows = Windows.of(segments)
    latency = round(identify(shown, windows, windows)[0].latency, 2)
    return replace(shown, kind="omnidirectional" if sideways else "differential", latency=latency)


def _text(
    name: str,
    drive: Drive,
    lidars: dict[str, dict],
    sources: dict[str, str],
    topics: dict[str, str],
) -> str:
    lines = [
        f"name = {json.dumps(name, ensure_ascii=False)}",
        f"control_period = {_PERIOD}",
        "# FILL IN one of these, in metres from the robot's origin, x ahead and y to the left:",
        "# footprint = [[0.3, 0.2], [-0.3, 0.2], [-0.3, -0.2], [0.3, -0.2]]",
        "# radius = 0.2",
        "",
        "[drive]  # The most that the bag shows. CHECK it against the data sheet.",
        *(f"{key} = {json.dumps(value)}" for key, value in list(vars(drive).items())[:8]),
    ]
    for lidar, table in lidars.items():
        notes = {
            "pose": f"  # {sources[lidar]}",
            "no_echo": "  # Its commonest reading that is no range.",
        }
        lines += [
            "",
            f"[lidar.{lidar}]  # For the node: -r {lidar}:={json.dumps(topics[lidar])[1:-1]}",
            *(f"{k} = {v}{notes.get(k, '')}" for k, v in table.items()),
        ]
    return "\n".join(lines) + "\n"
