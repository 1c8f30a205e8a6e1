"""A robot file's robot among things that shapely knows, behind the real server."""

import math
from collections import deque

import numpy as np
from shapely import MultiPoint, Point, Polygon, affinity, get_coordinates, union_all


class Yard:
    """Solids are polygons. A person is a (place, velocity) of complex numbers, 0.25 m in radius."""

    def __init__(self, client, solids=(), people=(), pose=(0.0, 0.0, 0.0), brakes=1.0):
        self.client, self.robot, self.drive = client, client.spec, client.spec.roles.drive
        self.solids, self.people, self.brakes = list(solids), list(people), brakes
        self.pose, self.twist, self.time = np.array(pose, float), np.zeros(3), 0.0
        self.sent = deque([np.zeros(2)] * self.robot.periods(self.drive.latency))
        self.steps, self.least_gap, self.met_someone_moving = [], math.inf, False
        client.reset()

    @property
    def body(self):
        footprint = self.robot.roles.footprint
        shape = (
            Polygon(footprint) if isinstance(footprint, tuple) else Point(0, 0).buffer(footprint)
        )
        return affinity.translate(
            affinity.rotate(shape, self.pose[2], (0, 0), True), *self.pose[:2]
        )

    @property
    def crowd(self):
        places = [place + self.time * velocity for place, velocity in self.people]
        return [Point(place.real, place.imag).buffer(0.25) for place in places]

    def ranges(self, scan, beams):
        x, y, yaw = self.pose
        origin = complex(x, y) + complex(*scan.mount[:2]) * np.exp(1j * yaw)
        rays = np.exp(1j * (yaw + scan.mount[2] + scan.bearings(beams))).conj()[:, None]
        ranges = np.full(beams, np.inf)
        for thing in (*self.solids, *self.crowd):
            corners = get_coordinates(thing) @ [1, 1j] - origin
            starts, edges = corners[:-1], np.diff(corners)
            with np.errstate(divide="ignore", invalid="ignore"):
                across = (rays * edges).imag
                along, far = -(rays * starts).imag / across, (starts.conj() * edges).imag / across
            hits = (along >= 0) & (along <= 1) & (far > 0) & (far < scan.max_range)
            ranges = np.minimum(ranges, np.where(hits, far, np.inf).min(axis=1))
        return ranges

    def observe(self):
        scans = {
            n: self.ranges(s, *self.robot.observation[n].shape)
            for n, s in self.robot.lidars.items()
        }
        return {"twist": self.twist.copy(), "pose": self.pose.copy(), **scans}

    def drive_for(self, steps, command, fault=lambda seen, step: seen):
        """A command may be a function of the pose. `fault` may add options for `filter`."""
        for _ in range(steps):
            seen = fault(self.observe(), len(self.steps))
            seen, options = seen if isinstance(seen, tuple) else (seen, {})
            wish = command(self.pose) if callable(command) else command
            self.steps.append(self.client.filter(seen, wish, **options))
            self.move(self.steps[-1].action)
        return self

    def move(self, action):
        self.sent.append(action)
        period, gaps = self.robot.control_period, self.sent.popleft() - self.twist[[0, 2]]
        slowing = gaps[0] * self.twist[0] < 0
        linear = self.brakes * self.drive.braking if slowing else self.drive.acceleration
        limits = period * np.array([linear, self.drive.turn_acceleration])
        self.twist[[0, 2]] += gaps.clip(-limits, limits)
        speed, _, turn = period * self.twist
        self.pose += speed * math.cos(self.pose[2]), speed * math.sin(self.pose[2]), turn
        self.time += period
        if self.solids:
            self.least_gap = min(self.least_gap, self.body.distance(union_all(self.solids)))
        touched = any(self.body.intersects(person) for person in self.crowd)
        self.met_someone_moving |= touched and np.abs(self.twist).max() > 0.02

    def reasons(self, first=0):
        return {str(step.reason) for step in self.steps[first:]}


def legs(*places):
    return [point.buffer(0.015, 3) for point in MultiPoint(places).geoms]


def toward(x, y):
    def command(pose):
        error = np.angle(complex(x - pose[0], y - pose[1]) * np.exp(-1j * pose[2]))
        return [max(0.0, math.cos(error)), np.clip(2 * error, -1.5, 1.5)]

    return command
