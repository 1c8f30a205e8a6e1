"""The time and memory of `training fit`, on a log and on ten times as much.

The log is the example rover's or, with `--bag` and `--robot`, that ROS 1 bag again and again.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from common import ROOT, save
from rosbags.highlevel import AnyReader
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore

from bridge.launch import command

PICTURE_BYTES = 320 * 240


def repeat(bag: Path, path: Path, minutes: int) -> None:
    """Write the bag's messages with later and later stamps, and a picture for each scan."""
    with AnyReader([bag]) as reader, Writer(path) as writer:
        types, length = reader.typestore, reader.duration // 10**9 + 2
        kept = [one for one in reader.connections if one.topic in ("/scan", "/odom", "/cmd_vel")]
        topics = {
            one.topic: writer.add_connection(one.topic, one.msgtype, typestore=types)
            for one in kept
        }
        camera = writer.add_connection(
            "/camera", "std_msgs/msg/String", typestore=get_typestore(Stores.ROS1_NOETIC)
        )
        picture = PICTURE_BYTES.to_bytes(4, "little") + bytes(PICTURE_BYTES)
        rows = [
            (c, at, reader.deserialize(data, c.msgtype)) for c, at, data in reader.messages(kept)
        ]
        for turn in range(-(-60 * minutes // length)):
            for connection, arrival, message in rows:
                arrival += turn * length * 10**9
                writer.write(
                    topics[connection.topic],
                    arrival,
                    types.serialize_ros1(message, connection.msgtype),
                )
                if hasattr(message, "header"):
                    message.header.stamp.sec += length
                if connection.topic == "/scan":
                    writer.write(camera, arrival, picture)


def fit(minutes: int, folder: Path, bag: Path | None, robot: Path | None) -> dict:
    log = folder / f"{minutes}{'.bag' if bag else '.mcap'}"
    if bag:
        repeat(bag, log, minutes)
    else:
        subprocess.run(
            [sys.executable, ROOT / "examples/rover_log.py", log, str(minutes)], check=True
        )
    arguments = [*command("training"), "fit", log, "-o", log.with_suffix(".onnx")]
    arguments += ["--robot", robot] if robot else []
    _, status, usage = os.wait4(subprocess.Popen(arguments, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("training fit failed")
    return {
        "log_minutes": minutes,
        "log_mb": round(log.stat().st_size / 1e6),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime),
        "peak_mb": round(usage.ru_maxrss * 1024 / 1e6),
    }


def main(minutes: int = 20, bag: Path | None = None, robot: Path | None = None) -> None:
    with TemporaryDirectory() as folder:
        short, long = (fit(length, Path(folder), bag, robot) for length in (minutes, 10 * minutes))
    save("fit-scaling-bag" if bag else "fit-scaling", {"short": short, "long": long})


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
