"""From a scan to the guarded command through rclpy, beside a node that only forwards.

Run it after `make test-ros`, in a network of its own:

    unshare --net --map-root-user sh -c 'ip link set lo up && python benchmarks/ros_latency.py'
"""

import json
import os
import subprocess
from contextlib import ExitStack
from itertools import islice

import tyro
from common import ROOT, save

from bridge.launch import launch
from bridge.timing import percentiles_ms

PYTHON = ROOT / ".venv-ros" / "bin" / "python"
FORWARDER = """
import rclpy
from geometry_msgs.msg import Twist
from rclpy.qos import qos_profile_sensor_data as qos
from sensor_msgs.msg import LaserScan
rclpy.init()
node, latest = rclpy.create_node("forwarder"), [Twist()]
motors = node.create_publisher(Twist, "cmd_vel", 1)
node.create_subscription(Twist, "cmd_vel_smoothed", lambda m: latest.__setitem__(0, m), qos)
node.create_subscription(LaserScan, "scan", lambda _: motors.publish(latest[0]), qos)
rclpy.spin(node)
"""
SETTLING = 20


def measure(node: list[str], scans: int) -> dict[str, float]:
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    environment["PYTHONPATH"] = str(ROOT / "tests")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with ExitStack() as stack:
        for arguments in (node, [ROOT / "tests/ros/robot.py", "corridor", "Twist", "wall"]):
            process = subprocess.Popen([PYTHON, *arguments], env=environment, **pipes)
            stack.enter_context(process), stack.callback(process.kill)
        seconds = (one["seconds"] for one in map(json.loads, process.stdout) if "seconds" in one)
        return percentiles_ms(list(islice(seconds, SETTLING, SETTLING + scans)))


def main(scans: int = 300) -> None:
    with launch("guard-amr") as server:
        ours = measure(
            ["-m", "bridge.ros2", "--ros-args", "-p", f"endpoint:={server.endpoint}"], scans
        )
    save(
        "ros-latency",
        {"scans": scans, "node_ms": ours, "forwarder_ms": measure(["-c", FORWARDER], scans)},
    )


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
