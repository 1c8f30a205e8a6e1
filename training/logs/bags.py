"""ROS bags, read without ROS: rosbag2 folders, .db3, ROS's .mcap, and ROS 1's .bag."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from traceback import walk_tb
from typing import Any, NamedTuple

import numpy as np
from mcap.records import Header
from mcap.stream_reader import StreamReader
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from bridge.errors import DescriptionError, ForestallError
from bridge.ros2 import messages
from bridge.spec import RobotSpec
from training.logs.streams import LONGEST_GAP, Stream, resample
from training.logs.track import Track

SCAN, ODOMETRY = ("sensor_msgs/msg/LaserScan",), ("nav_msgs/msg/Odometry",)
COMMAND = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
_MOST_REFUSED = 0.1
_SAME_CLOCK = 1.0
"""Seconds by which a stamp may differ from the odometry's of that moment."""


class Received(NamedTuple):
    """One topic's messages in the order of their arrival."""

    arrivals: np.ndarray
    stream: Stream


def is_bag(path: Path) -> bool:
    """An MCAP file is a bag by its profile. Our own recordings have none."""
    if path.is_dir() or path.suffix.lower() != ".mcap":
        return path.is_dir() or path.suffix.lower() in (".bag", ".db3")
    with path.open("rb") as file:
        try:
            first = next(StreamReader(file).records)
        except Exception:  # The reader of our recordings says what is wrong with it.
            return False
    return isinstance(first, Header) and first.profile.startswith("ros")


def field_name(topic: str) -> str:
    """Return the name that a lidar on this topic has in a robot file."""
    return re.sub(r"[\W_]+", "_", topic.strip("/"), flags=re.ASCII)


class Bag:
    def __init__(self, path: Path, reader: AnyReader, chosen: Sequence[tuple[str, str]]) -> None:
        """`chosen` pairs `odom`, `cmd_vel` or a lidar's name with its topic."""
        self.path, self._reader, self._chosen = path, reader, dict(chosen)

    def topics(self, kinds: Sequence[str]) -> list[str]:
        found = self._reader.topics.items()
        return sorted(name for name, topic in found if topic.msgtype in kinds and topic.msgcount)

    def find(self, role: str, kinds: Sequence[str]) -> str:
        """Return the topic that was chosen, or the only one of its type, or the one of its name."""
        topics, kind = self.topics(kinds), kinds[0].rpartition("/")[2]
        if not topics:
            raise ForestallError(f"{self.path} has no {kind} messages, which {role} needs")
        if role in self._chosen:
            fitting = [one for one in topics if one.strip("/") == self._chosen[role].strip("/")]
        else:
            fitting = [one for one in topics if len(topics) == 1 or field_name(one) == role]
            fitting = fitting or [one for one in topics if one.endswith(f"/{role}")]
        if len(fitting) != 1:
            raise ForestallError(
                f"{self.path} has {kind} on {', '.join(topics)}; choose with --topics {role} TOPIC"
            )
        return fitting[0]

    def messages(self, *topics: str) -> Iterator[tuple[str, float, Any]]:
        """Yield each topic, arrival and message. Other topics are not even decoded."""
        connections = [one for one in self._reader.connections if one.topic in topics]
        for connection, arrival, data in self._reader.messages(connections) if connections else ():
            yield (
                connection.topic,
                1e-9 * arrival,
                self._reader.deserialize(data, connection.msgtype),
            )

    def tracks(
        self, robot: RobotSpec, lidar_topics: Mapping[str, str] | None = None
    ) -> list[Track]:
        """Return a track for each stretch in which the odometry's clock does not go back."""
        roles = robot.roles
        assert roles and roles.pose and roles.drive
        axes = roles.drive.axes
        readers: dict[str, Callable[[Any], np.ndarray]] = {
            (odom := self.find("odom", ODOMETRY)): lambda m: np.concatenate(
                messages.read_odometry(m)[1:3]
            ),
            (command := self.find("cmd_vel", COMMAND)): lambda m: messages.read_twist(m)[axes],
        }
        scans = lidar_topics or {name: self.find(name, SCAN) for name in robot.lidars}
        if len({*scans.values()}) < len(scans):
            raise ForestallError(f"{self.path} needs a topic for each of {', '.join(scans)}")
        readers |= {topic: _scan_reader(robot, name) for name, topic in scans.items()}
        received = self._receive(readers)

        arrivals, (stamps, _) = received[odom]
        resets = arrivals[np.flatnonzero(np.diff(stamps) < -LONGEST_GAP) + 1]
        tracks = []
        for start, end in pairwise([-np.inf, *resets, np.inf]):
            during = (start <= arrivals) & (arrivals < end)
            clock = Stream(arrivals[during], (stamps - arrivals)[during, None])
            run = {t: _timed(one, clock, start, end, t != command) for t, one in received.items()}
            times, values = run[odom].where(np.isfinite(run[odom].values[:, :3]).all(axis=1))
            fields = {
                roles.pose: Stream(times, values[:, :3]),
                roles.speed: Stream(times, values[:, 3:]),
            }
            fields |= {name: run[topic] for name, topic in scans.items()}
            commands = run[command].where(np.isfinite(run[command].values).all(axis=1))
            if track := resample(str(self.path), robot, fields, commands, None):
                tracks.append(track)
        if not tracks:
            raise ForestallError(
                f"{self.path} has no stretch in which {', '.join(readers)} are all on one clock"
            )
        return tracks

    def _receive(self, readers: Mapping[str, Callable[[Any], np.ndarray]]) -> dict[str, Received]:
        times: dict[str, list] = defaultdict(list)
        values: dict[str, list] = defaultdict(list)
        refused: dict[str, list[DescriptionError]] = defaultdict(list)
        for topic, arrival, message in self.messages(*readers):
            try:
                values[topic].append(readers[topic](message))
            except DescriptionError as error:  # One odd scan is only a gap, as it is for the node.
                refused[topic].append(error.with_traceback(None))
                continue
            stamp = messages.seconds(message) if hasattr(message, "header") else arrival
            times[topic].append((arrival, stamp))
        for topic, errors in refused.items():
            if len(errors) > _MOST_REFUSED * len(values[topic]):
                raise errors[-1]
        columns = {topic: np.array(rows).T for topic, rows in times.items()}
        return {t: Received(a, Stream(s, np.array(values.pop(t)))) for t, (a, s) in columns.items()}


@contextmanager
def open_bag(path: Path, chosen: Sequence[tuple[str, str]] = ()) -> Iterator[Bag]:
    try:
        # Bags from before Iron hold no definitions, and these messages have not changed since.
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            yield Bag(path, reader, chosen)
    except (ForestallError, OSError):
        raise
    except Exception as error:  # Each storage has errors of its own.
        if not isinstance(error, AnyReaderError) and not _is_from_rosbags(error):
            raise
        raise ForestallError(f"{path} is damaged, or is not a ROS bag: {error}") from None


def _is_from_rosbags(error: Exception) -> bool:
    return any("rosbags" in frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__))


def _scan_reader(robot: RobotSpec, name: str) -> Callable[[Any], np.ndarray]:
    scan, (beams,) = robot.lidars[name], robot.observation[name].shape
    # A copy, since the array would keep all of the file's chunk in memory.
    return lambda m: np.array(robot.resampled(name, messages.read_scan(m, scan, beams)), np.float32)


def _timed(received: Received, clock: Stream, start: float, end: float, stamped: bool) -> Stream:
    """Return what arrived then, on the odometry's clock. A command counts from its arrival."""
    during = (start <= received.arrivals) & (received.arrivals < end)
    arrivals, stream = received.arrivals[during], received.stream.where(during)
    arrivals = arrivals + np.interp(arrivals, clock.times, clock.values[:, 0])
    if not stamped:
        return Stream(arrivals, stream.values)
    return stream.where(np.abs(stream.times - arrivals) < _SAME_CLOCK)
