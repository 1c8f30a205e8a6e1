"""The node: subscriptions, a timer and services round `ControlLoop`. docs/ros2.md is the manual."""

import signal
import threading
import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from bridge.chassis import is_number
from bridge.client import Client
from bridge.errors import ForestallError, UnreachableError
from bridge.ros2 import reports
from bridge.ros2.loop import ControlLoop
from bridge.safety.watchdog import Watchdog
from bridge.step import Step
from bridge.transport import endpoints

INCOMING, OUTGOING = "cmd_vel_smoothed", "cmd_vel"
_EARLIEST, _LATEST = 0.8, 1.1
"""Control periods after a step, between which a scan brings on the next. So steps fall in with the
scans, and use each at once."""
_PARAMETERS: dict[str, tuple[str | float, str]] = {
    "endpoint": (endpoints.DEFAULT, "Where `runtime serve` listens."),
    "key": ("", "This client's CURVE .key_secret file."),
    "server_key": ("", "The runtime's CURVE .key file."),
    "record": ("", "A new MCAP file for every step."),
    "deadline": (0.0, "Seconds to wait for a reply. 0 is half a control period."),
    "command_timeout": (0.5, "Seconds without a command, after which the robot stops."),
    "goal_tolerance": (0.3, "Metres from its goal at which a policy stops."),
}


class GuardNode(Node):
    def __init__(self) -> None:
        super().__init__("forestall")
        self.settings = {name: self._parameter(name, *one) for name, one in _PARAMETERS.items()}
        if (topic := self.resolve_topic_name(INCOMING)) == self.resolve_topic_name(OUTGOING):
            raise ForestallError(f"{INCOMING} and {OUTGOING} are both remapped to {topic}")
        self._motors: Any = None
        self._commands: Any = None
        self._last: Step | None = None
        self._stepped_at = -np.inf

    def connect(self) -> Client:
        """Raises UnreachableError within a second if no runtime answers."""
        options: dict[str, Any] = {
            n: self.settings[n] or None for n in ("deadline", "record", "key", "server_key")
        }
        return Client(
            self.settings["endpoint"],
            connect_timeout=1,
            slow_sensors=True,
            clock=self._now,
            **options,
        )

    def begin(self, client: Client) -> Watchdog:
        settings = self.settings
        self.loop = loop = ControlLoop(
            client, settings["command_timeout"], settings["goal_tolerance"]
        )
        self._watchdog, self._period = Watchdog(client.spec, self._send), client.spec.control_period
        self._simulated = self.get_parameter("use_sim_time").value
        self.create_subscription(Odometry, "odom", loop.take_odometry, qos_profile_sensor_data)
        for name in client.spec.lidars:
            self.create_subscription(
                LaserScan, name, partial(self._scanned, name), qos_profile_sensor_data
            )
        if "act" in client.server.abilities:
            self.create_subscription(PoseStamped, "goal_pose", loop.take_goal, 1)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._markers = self.create_publisher(MarkerArray, "~/markers", 1)
        self.create_service(Trigger, "~/stop", partial(self._serve, client.stop))
        self.create_service(Trigger, "~/rearm", partial(self._serve, loop.rearm))
        self._timer = self.create_timer(_LATEST * self._period, self._step)
        server = client.server
        self.get_logger().info(f"ready: {server.policy}, shield {server.shield}")
        return self._watchdog

    def end(self) -> None:
        """Hand the last stop plan to the watchdog, whose closing then plays it."""
        if not self._last or self.loop.is_quiet:
            return
        if time.monotonic() < (self._last.steady_expires or 0):
            self._watchdog.apply(replace(self._last, steady_expires=time.monotonic() + 0.01))
        else:  # Its action is too old to send again.
            self._send(np.zeros(len(self.loop.axes)))

    def _parameter(self, name: str, default: str | float, text: str) -> Any:
        """ROS would refuse 1 where it expects 1.0."""
        about = ParameterDescriptor(description=text, read_only=True, dynamic_typing=True)
        value = self.declare_parameter(name, default, about).value
        if isinstance(default, str):
            return str(value)
        if not (is_number(value) and value >= 0):
            raise ForestallError(f"the parameter {name} must be a number, 0 or more: {value!r}")
        return float(value)

    def _now(self) -> float:
        return 1e-9 * self.get_clock().now().nanoseconds

    def _scanned(self, name: str, message: LaserScan) -> None:
        self.loop.take_scan(name, message)
        if not 0 <= self._now() - self._stepped_at < _EARLIEST * self._period:
            self._step()

    def _step(self) -> None:
        self._timer.reset()
        self._stepped_at, loop = self._now(), self.loop
        step = loop.step(self._stepped_at)
        if not loop.is_quiet:
            # A simulator that pauses or lags takes the robot with it, so it needs no watchdog.
            if step and not self._simulated:
                self._watchdog.apply(step)
            else:
                self._send(step.action if step else np.zeros(len(loop.axes)))
        self._last = step
        self._find_command_types()

        header = Header(stamp=self.get_clock().now().to_msg())
        status = reports.diagnose(self.get_fully_qualified_name(), loop, step)
        self._diagnostics.publish(DiagnosticArray(header=header, status=[status]))
        if status.level == status.ERROR:
            self.get_logger().error(status.message, throttle_duration_sec=5.0)
        if step and loop.odometry and self._markers.get_subscription_count():
            header.frame_id = loop.odometry.frame
            self._markers.publish(reports.draw(loop, step, header))

    def _find_command_types(self) -> None:
        """Each of the two topics has the type that its other users have, as soon as any do."""
        if self._commands and self._motors:
            return
        sent = _twist_type(self.get_publishers_info_by_topic(INCOMING))
        wanted = _twist_type(self.get_subscriptions_info_by_topic(OUTGOING))
        if sent and not self._commands:
            self._commands = self.create_subscription(
                sent,
                INCOMING,
                lambda m: self.loop.take_command(m, self._now()),
                qos_profile_sensor_data,
            )
        if wanted and not self._motors:
            self._motors = self.create_publisher(wanted, OUTGOING, 1)

    def _send(self, action: np.ndarray) -> None:
        if not self._motors:
            return
        twist, values = Twist(), np.zeros(3)
        values[self.loop.axes] = action
        twist.linear.x, twist.linear.y, twist.angular.z = values.tolist()
        if self._motors.msg_type is TwistStamped:
            body = self.loop.odometry.body if self.loop.odometry else ""
            header = Header(stamp=self.get_clock().now().to_msg(), frame_id=body)
            self._motors.publish(TwistStamped(header=header, twist=twist))
        else:
            self._motors.publish(twist)

    def _serve(
        self, action: Any, _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        try:
            action()
            response.success = True
        except ForestallError as error:
            response.message = str(error)
        return response


def _twist_type(others: list) -> type | None:
    """Tools that record or echo a topic take their type from it, and so come later."""
    kinds = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}
    return next((kinds[one.topic_type] for one in others if one.topic_type in kinds), None)


def main() -> None:
    """Run until SIGINT or SIGTERM. ROS stays up until the stop plan has been sent."""
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    node, executor, client = GuardNode(), SingleThreadedExecutor(), None
    executor.add_node(node)
    while not (client or stopping.is_set()):
        try:
            client = node.connect()
        except UnreachableError as error:
            node.get_logger().warning(str(error), throttle_duration_sec=10.0)
    if client:
        with client, node.begin(client):
            try:
                while not stopping.is_set():
                    executor.spin_once(timeout_sec=0.05)
            finally:
                node.end()
    node.destroy_node()
    rclpy.shutdown()
