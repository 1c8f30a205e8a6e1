"""What the node shows of a step: diagnostics, and markers for RViz."""

from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from bridge.chassis import outline
from bridge.ros2.loop import ControlLoop
from bridge.step import Step, Verdict

_BLUE, _ORANGE, _GREEN = (0.12, 0.47, 0.78), (0.94, 0.55, 0.0), (0.06, 0.62, 0.54)
_CIRCLE = np.exp(2j * np.pi * np.arange(17) / 16)


def diagnose(name: str, loop: ControlLoop, step: Step | None) -> DiagnosticStatus:
    values = {"policy": loop.client.server.policy, "shield": loop.client.server.shield}
    if step:
        keys = ("verdict", "reason", "risk", "intervened", "fallback", "latched")
        values |= {key: getattr(step, key) for key in keys}
    waiting = f"waiting for {', '.join(loop.missing())}"
    summary = f"{step.verdict}: {step.reason}" if step else waiting
    level = DiagnosticStatus.OK
    if loop.refusals or not step or step.fallback:
        level = DiagnosticStatus.ERROR
    elif step.verdict is not Verdict.SAFE or step.reason not in ("ok", "intervened"):
        level = DiagnosticStatus.WARN
    return DiagnosticStatus(
        level=level,
        name=name,
        hardware_id=loop.robot.name,
        message="; ".join([*loop.refusals.values(), summary]),
        values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
    )


def draw(loop: ControlLoop, step: Step, header: Any) -> MarkerArray:
    """Each obstacle is a circle, with a line to where it will be in a second."""
    lines: dict[str, list[np.ndarray]] = {"path": [], "stop": [], "obstacles": []}
    if step.path is not None:
        lines["path"].append(step.path @ [1, 1j])
    if step.stop_pose is not None and loop.roles.footprint:
        corners, (x, y, yaw) = outline(loop.roles.footprint), step.stop_pose
        lines["stop"].append(complex(x, y) + np.array([*corners, corners[0]]) * np.exp(1j * yaw))
    for x, y, vx, vy, radius in () if step.obstacles is None else step.obstacles:
        lines["obstacles"] += [
            complex(x, y) + one for one in (radius * _CIRCLE, np.array([0, complex(vx, vy)]))
        ]
    colours = (_ORANGE if step.intervened else _BLUE, _BLUE, _GREEN)
    markers = []
    for (name, strokes), (r, g, b) in zip(lines.items(), colours, strict=True):
        ends = [end for stroke in strokes for end in np.repeat(stroke, 2)[1:-1].tolist()]
        marker = Marker(header=header, ns=name, type=Marker.LINE_LIST)
        marker.action = Marker.ADD if ends else Marker.DELETE
        marker.points = [Point(x=end.real, y=end.imag) for end in ends]
        marker.scale.x, marker.pose.orientation.w = 0.02, 1.0
        marker.color = ColorRGBA(r=r, g=g, b=b, a=1.0)
        markers.append(marker)
    return MarkerArray(markers=markers)
