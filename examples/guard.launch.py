"""The runtime and the node: ros2 launch examples/guard.launch.py policy:=guard.onnx shield:=on."""

import sys

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess
from launch.substitutions import LaunchConfiguration

DEFAULTS = {
    "policy": "guard.onnx",
    "shield": "monitor",
    "endpoint": "tcp://127.0.0.1:5555",
    "use_sim_time": "false",
    "scan": "scan",
    "odom": "odom",
    "cmd_vel_smoothed": "cmd_vel_smoothed",
    "cmd_vel": "cmd_vel",
}


def generate_launch_description():
    value = LaunchConfiguration
    serve = ["runtime", "serve", "--policy", value("policy"), "--shield", value("shield")]
    node = [sys.executable, "-m", "bridge.ros2", "--ros-args"]
    for name in ("endpoint", "use_sim_time"):
        node += ["-p", [f"{name}:=", value(name)]]
    for name in ("scan", "odom", "cmd_vel_smoothed", "cmd_vel"):
        node += ["-r", [f"{name}:=", value(name)]]
    return LaunchDescription(
        [
            *(DeclareLaunchArgument(name, default_value=one) for name, one in DEFAULTS.items()),
            ExecuteProcess(cmd=[*serve, "--bind", value("endpoint")], output="screen"),
            ExecuteProcess(cmd=node, output="screen"),
        ]
    )
