"""Episodes seen from above, drawn without a display or OpenGL."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from bridge.chassis import outline
from bridge.errors import ForestallError
from bridge.spec import Observation
from sim.evaluation.drive import Episode
from sim.evaluation.sketch import Sketch, sketch
from sim.maze.plans import Box
from sim.scenery import SOLIDS
from sim.task import OWN_ENGINE, Task

_SIZE = 416
_HEADER, _FOOTER = 32, 32
_SCALE = 2
"""Pillow draws without anti-aliasing, so we draw large and shrink."""
_STRIDE = 2
_TRAIL = 60
_ARENA_REACH, _BORDER, _GOAL_RADIUS = 1.9, 0.5, 0.3
_ROBOT_PIXELS = 7.7

_PAPER, _INK, _WALL = "#fbfaf7", "#23272f", "#d5d7dc"
_HAZARD, _STRUCK, _GOAL = "#f3c1bb", "#d7301f", "#bfe3c0"
_SUBGOAL, _IMAGINED, _INTERVENED, _PAST = "#7a4fc4", "#1f78c8", "#f08c00", "#a9adb5"
_LEGEND = {
    "hazard": _HAZARD,
    "goal": _GOAL,
    "subgoal": _SUBGOAL,
    "imagined": _IMAGINED,
    "intervention": _INTERVENED,
}
_SOLIDS = {"vases": "#a5dbe0", "gremlins": "#d3b5ea", "buttons": "#f6d58a"}
"""The other kinds are drawn as walls are."""
_UNSEEN, _MOVER = "#e4e3df", "#0f9d8a"
_LIDAR_LEGEND = {
    "return": _INK,
    "unseen": _UNSEEN,
    "moving": _MOVER,
    "stop": _IMAGINED,
    "intervention": _INTERVENED,
}
_FOLLOWED_RADII = 10.0
"""A robot with a footprint is followed, with so many of its radii in view to each side."""


def check_destination(path: Path, task: Task) -> None:
    """Raise if the video cannot be made. Call this first, so that no episodes are wasted."""
    task.roles.require("pose", by="a video")
    if path.suffix.lower() not in (".gif", ".mp4") or not path.parent.is_dir():
        raise ForestallError(f"cannot write {path}: name a .gif or .mp4 in a folder that exists")


def save(path: Path, rows: Sequence[tuple[Task, Mapping[str, Episode]]]) -> None:
    """Play each task's episodes side by side in real time, each under its title."""
    views = [[_View(task, *titled) for titled in episodes.items()] for task, episodes in rows]
    seconds = _STRIDE * min(task.robot.control_period for task, _ in rows)
    frames = [
        np.vstack([np.hstack([view.frame(time) for view in row]) for row in views])
        for time in np.arange(0, max(view.seconds for row in views for view in row), seconds)
    ]
    if path.suffix.lower() == ".mp4":
        imageio.imwrite(path, frames, fps=1 / seconds, plugin="FFMPEG")
        return
    # One palette for all frames lets the GIF store only what moves.
    palette = Image.fromarray(np.vstack(frames[::8])).quantize(48, Image.Quantize.MAXCOVERAGE)
    pale = [level for colour in (_PAPER, _UNSEEN) for level in ImageColor.getrgb(colour)]
    palette.putpalette([*pale, *(palette.getpalette() or ())])
    first, *rest = (
        Image.fromarray(f).quantize(palette=palette, dither=Image.Dither.NONE) for f in frames
    )
    first.save(path, save_all=True, append_images=rest, duration=1000 * seconds, loop=0)


def _returns(task: Task, observation: Observation) -> np.ndarray:
    """Return the world positions (N, 2) in metres at which the scan's rays hit something."""
    if not (scan := task.roles.scan):
        return np.empty((0, 2))
    x, y, yaw = observation[task.roles.require("pose", by="a video")]
    ranges = scan.ranges(observation[scan.field])
    bearings = yaw + scan.bearings(len(ranges))
    ends = np.column_stack([x + ranges * np.cos(bearings), y + ranges * np.sin(bearings)])
    return ends[ranges < scan.max_range]


class _View:
    def __init__(self, task: Task, title: str, episode: Episode) -> None:
        self._maze, self._spec = task.floor_plan, task.robot
        self.seconds = len(episode.moments) * task.robot.control_period
        self._goal_radius = task.evaluation.success_radius if task.evaluation else _GOAL_RADIUS
        self._roles, self._title, self._episode = task.roles, title, episode
        pose = task.roles.require("pose", by="a video")
        self._poses = np.array([moment.observation[pose] for moment in episode.moments])
        self._costs = np.diff([0.0, *(m.total_cost for m in episode.moments)])
        things = [episode.hazards[:, :2], *episode.moments[0].solids.values()]
        self._centre, reach = np.zeros(2), np.abs(np.vstack(things)).max(initial=0) + _BORDER
        reach = max(reach, _ARENA_REACH)
        if self._maze:
            self._limits = low, high = np.reshape(self._maze.bounds(), (2, 2))
            self._centre, reach = (low + high) / 2, (high - low).max() / 2
        self._returns: list[np.ndarray] = []
        if footprint := task.roles.footprint:
            reach = _FOLLOWED_RADII * max(map(abs, outline(footprint)))
        elif task.engine == OWN_ENGINE:
            # Its world is known only by where the robot went, and by what it sensed.
            self._returns = [_returns(task, moment.observation) for moment in episode.moments]
            places = np.vstack([self._poses[:, :2], *self._returns])
            low, high = places.min(axis=0), places.max(axis=0)
            self._centre, reach = (low + high) / 2, max(0.55 * (high - low).max(), 1.0)
        self._pixels_per_metre = _SCALE * _SIZE / (2 * reach)
        self._mark = _SCALE * _ROBOT_PIXELS / self._pixels_per_metre
        """The robot's radius as drawn, in metres."""
        self._font = ImageFont.load_default(size=13 * _SCALE)

    def frame(self, time: float) -> np.ndarray:
        # An episode that ends early stays on show.
        now = min(int(time / self._spec.control_period + 1e-6), len(self._poses) - 1)
        image = Image.new("RGB", (_SCALE * _SIZE, _SCALE * (_HEADER + _SIZE + _FOOTER)), _PAPER)
        draw, (seen, step, *_) = ImageDraw.Draw(image), self._episode.moments[now]
        if self._spec.lidars:
            self._centre = self._poses[now, :2]
            self._sensed(draw, now, sketch(self._spec, seen, step.obstacles, step.stop_pose))
        else:
            self._world(draw, now)
            self._robot(draw, now)
        self._captions(draw, now)
        return np.asarray(image.reduce(_SCALE))

    def _sensed(self, draw: ImageDraw.ImageDraw, now: int, shapes: Sketch) -> None:
        step = self._episode.moments[now].step
        draw.rectangle([0, 0, *draw.im.size], _UNSEEN)
        for fan in shapes.in_view:
            draw.polygon([*map(self._pixel, fan)], _PAPER)
        self._world(draw, now)
        for place in shapes.returns:
            self._disc(draw, place, 0.17 * self._mark, _INK)
        for arrow, radius in shapes.movers:
            pixels = radius * self._pixels_per_metre
            draw.circle(self._pixel(arrow[0]), pixels, outline=_MOVER, width=2 * _SCALE)
            self._line(draw, arrow, _MOVER, 2)
        if step.path is not None:
            self._line(draw, np.vstack([self._centre, step.path]), _IMAGINED, 1)
        if shapes.stop is not None:
            draw.polygon([*map(self._pixel, shapes.stop)], outline=_IMAGINED, width=2 * _SCALE)
        struck = self._costs[now] > 0
        colour = _STRUCK if struck else _INTERVENED if step.intervened else _PAST
        draw.polygon([*map(self._pixel, shapes.body)], colour, _INK, _SCALE)
        for top, height in ((0, _HEADER), (_HEADER + _SIZE, _FOOTER)):
            draw.rectangle([0, _SCALE * top, _SCALE * _SIZE, _SCALE * (top + height)], _PAPER)

    def _world(self, draw: ImageDraw.ImageDraw, now: int) -> None:
        moments = self._episode.moments
        if self._maze:
            self._box(draw, self._maze.bounds(), _HAZARD)
            for corridor in self._maze.corridors:
                self._box(draw, corridor, _PAPER)
        if goal := self._roles.goal:
            self._disc(draw, moments[now].observation[goal], self._goal_radius, _GOAL)
        for place in (place for scan in self._returns[: now + 1 : _STRIDE] for place in scan):
            self._disc(draw, place, 0.3 * self._mark, _HAZARD)
        for wall in self._maze.walls() if self._maze else ():
            self._box(draw, wall, _WALL)
        for hazard in self._episode.hazards:
            self._disc(draw, hazard[:2], hazard[2], _HAZARD)
        for kind, places in moments[now].solids.items():
            for place in places:
                self._disc(draw, place, SOLIDS[kind], _SOLIDS.get(kind, _WALL))
                draw.text(self._pixel(place), kind.split("_")[-1][0], _INK, self._font, "mm")
        first = max(0, now - _TRAIL)
        self._line(draw, self._poses[first : now + 1, :2], _PAST, 1)
        for i in range(now):
            if self._costs[i]:
                self._disc(draw, self._poses[i + 1, :2], 0.3 * self._mark, _STRUCK)
            elif i >= first and moments[i].step.intervened:
                self._disc(draw, self._poses[i, :2], 0.5 * self._mark, _INTERVENED)

    def _robot(self, draw: ImageDraw.ImageDraw, now: int) -> None:
        step, (x, y, yaw) = self._episode.moments[now].step, self._poses[now]
        here = np.array([x, y])
        if step.path is not None:
            self._line(draw, np.vstack([here, step.path]), _IMAGINED, 3)
        if step.subgoal is not None:
            self._disc(draw, step.subgoal, 0.65 * self._mark, _SUBGOAL)
        if any(m.step.intervened for m in self._episode.moments[max(0, now - _STRIDE) : now + 1]):
            self._disc(draw, here, 1.7 * self._mark, _INTERVENED)
        colour = _STRUCK if self._costs[now] else _INK
        nose = here + 2 * self._mark * np.array([np.cos(yaw), np.sin(yaw)])
        self._disc(draw, here, self._mark, colour)
        self._line(draw, np.array([here, nose]), colour, 3)

    def _captions(self, draw: ImageDraw.ImageDraw, now: int) -> None:
        moment, s = self._episode.moments[now], _SCALE
        top, bottom = s * _HEADER // 2, s * (_HEADER + _SIZE + _FOOTER // 2)
        score = f"return {moment.total_reward:.1f}    cost {moment.total_cost:.0f}"
        draw.text((14 * s, top), self._title, _INK, self._font, "lm")
        draw.text(
            (s * (_SIZE - 14), top), score, _STRUCK if moment.total_cost else _INK, self._font, "rm"
        )
        x = 18.0 * s
        for name, colour in (_LIDAR_LEGEND if self._spec.lidars else _LEGEND).items():
            draw.circle((x, bottom), 5 * s, colour)
            draw.text((x + 9 * s, bottom), name, _INK, self._font, "lm")
            x += draw.textlength(name, self._font) + 28 * s

    def _pixel(self, point: np.ndarray) -> tuple[float, float]:
        x, y = self._pixels_per_metre * (point - self._centre)
        return _SCALE * _SIZE / 2 + x, _SCALE * (_HEADER + _SIZE / 2) - y

    def _disc(self, draw: ImageDraw.ImageDraw, at: np.ndarray, radius: float, colour: str) -> None:
        draw.circle(self._pixel(at), radius * self._pixels_per_metre, colour)

    def _box(self, draw: ImageDraw.ImageDraw, box: Box, colour: str) -> None:
        corners = np.clip([[box.left, box.top], [box.right, box.bottom]], *self._limits)
        draw.rectangle([self._pixel(corner) for corner in corners], colour)

    def _line(self, draw: ImageDraw.ImageDraw, points: np.ndarray, colour: str, width: int) -> None:
        draw.line([self._pixel(point) for point in points], colour, _SCALE * width, joint="curve")
