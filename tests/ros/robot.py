"""A simulated robot and its controller, as an rclpy process: robot.py SCENE TYPE CLOCK.

Its motors hold their last command for ever. It prints its state in each period as JSON, and obeys
words on standard input.
"""

import json
import math
import queue
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from shapely import box
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray
from yard import Yard, toward

from bridge import read_robot
from bridge.ros2.messages import read_twist

AMR = read_robot(Path(__file__).parents[2] / "examples" / "amr.toml")
SCENES = {
    "door": ([box(3, -4, 3.1, 0.1), box(3, 1.0, 3.1, 4)], [(6.5 + 8.5j, -1j)]),
    "corridor": ([box(-2, 2, 400, 2.1), *(box(x, -2.5, x + 1, -2) for x in range(0, 90, 2))], []),
}


class Robot:
    def __init__(self, scene, kind, clock):
        self.node = node = rclpy.create_node("robot")
        self.kind, self.simulated = (
            {"Twist": Twist, "TwistStamped": TwistStamped}[kind],
            clock == "sim",
        )
        self.yard = Yard(SimpleNamespace(spec=AMR, reset=lambda: None), *SCENES[scene])
        self.off, self.start, self.angle_min, self.epoch = set(), None, -2.35619, 100.0
        self.command, self.commands, self.state = np.zeros(2), 0, {}
        self.scans = node.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
        self.odometry = node.create_publisher(Odometry, "odom", 10)
        self.wishes = node.create_publisher(self.kind, "cmd_vel_smoothed", 10)
        self.goals = node.create_publisher(PoseStamped, "goal_pose", 10)
        self.clock = node.create_publisher(Clock, "/clock", 10)
        self.services = {
            n: node.create_client(Trigger, f"/forestall/{n}") for n in ("stop", "rearm")
        }
        node.create_subscription(self.kind, "cmd_vel", self.obey, 10)
        node.create_subscription(DiagnosticArray, "/diagnostics", self.diagnosed, 10)
        node.create_subscription(MarkerArray, "/forestall/markers", self.drawn, 10)

    def obey(self, message):
        self.command, self.commands = read_twist(message)[[0, 2]], self.commands + 1
        self.state["seconds"] = time.monotonic() - self.scanned_at

    def diagnosed(self, message):
        self.state["diagnosis"] = message.status[0].message

    def drawn(self, message):
        self.state["drawn"] = [marker.ns for marker in message.markers if marker.points]

    def hear(self, word, *rest):
        if word in self.services:
            self.services[word].call_async(Trigger.Request())
        elif word == "goal":
            goal = PoseStamped(header=Header(frame_id=rest[0]))
            goal.pose.position.x = float(self.yard.pose[0] + 2)
            self.goals.publish(goal)
        elif word == "misreport":
            self.angle_min = -1.5
        elif word == "rewind":
            self.epoch -= 60
        else:
            self.off ^= {word}

    def tick(self):
        yard = self.yard
        if "clock" in self.off:
            return
        if self.commands:  # Its scene waits until the node has found it.
            yard.move(self.command)
        self.epoch += 0.1
        stamp = (
            Time(seconds=self.epoch) if self.simulated else self.node.get_clock().now()
        ).to_msg()
        self.clock.publish(Clock(clock=stamp))
        if "controller" not in self.off:
            wish = Twist()
            wish.linear.x, wish.angular.z = map(float, toward(300, 0)(yard.pose))
            self.wishes.publish(wish if self.kind is Twist else TwistStamped(twist=wish))
        odometry = Odometry(header=Header(stamp=stamp, frame_id="odom"), child_frame_id="base_link")
        pose, twist = odometry.pose.pose, odometry.twist.twist
        pose.position.x, pose.position.y, yaw = yard.pose.tolist()
        pose.orientation.z, pose.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
        twist.linear.x, _, twist.angular.z = yard.twist.tolist()
        self.odometry.publish(odometry)
        scan = LaserScan(header=Header(stamp=stamp), angle_min=self.angle_min, angle_max=2.35619)
        scan.ranges = (yard.observe()["scan"] + np.random.normal(0, 0.005, 541)).tolist()
        self.scanned_at = time.monotonic()
        if "lidar" not in self.off:
            self.scans.publish(scan)

    def report(self):
        yard = self.yard
        gaps = [yard.least_gap, *(yard.body.distance(person) for person in yard.crowd)]
        facts = {"x": yard.pose[0], "speed": np.abs(yard.twist).max(), "gap": min(gaps)}
        print(json.dumps(self.state | facts | {"commands": self.commands}), flush=True)
        self.state.pop("seconds", None)


def main():
    rclpy.init(args=[])
    robot, words = Robot(*sys.argv[1:]), queue.SimpleQueue()
    threading.Thread(target=lambda: [*map(words.put, sys.stdin)], daemon=True).start()
    while True:
        due = time.monotonic() + 0.1
        while not words.empty():
            robot.hear(*words.get().split())
        robot.tick()
        while (left := due - time.monotonic()) > 0:
            rclpy.spin_once(robot.node, timeout_sec=left)
        robot.report()


if __name__ == "__main__":
    main()
