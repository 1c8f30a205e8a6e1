"""The world of a robot file, against shapely and closed forms."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from shapely import LineString, MultiLineString, Point, Polygon, union_all

from sim.planar import layout
from sim.planar.task import planar_task
from sim.plant import Plant
from sim.tasks import find_task

AMR = find_task(str(Path(__file__).parents[2] / "examples" / "amr.toml"))


def xy(points):
    return np.column_stack([np.real(points), np.imag(points)])


def fixed_things(world):
    sides = zip(world._starts[0], world._sides[0], strict=True)
    walls = MultiLineString([xy([start, start + side]) for start, side in sides])
    return union_all([walls, *(Point(*p).buffer(layout.LEG_RADIUS) for p in xy(world._legs[0]))])


@pytest.mark.parametrize("seed", range(4))
def test_its_ranges_are_shapelys(seed):
    world = AMR.simulator(1)
    world.reset([seed])
    seen, errors = world.observe(), []
    people = [Point(*p).buffer(layout.PERSON_RADIUS, 32) for p in xy(world._people()[0])]
    things, (x, y, yaw) = union_all([fixed_things(world), *people]), seen["pose"][0]
    origin = complex(x, y) + 0.2 * np.exp(1j * yaw)
    for bearing, reading in zip(AMR.roles.scan.bearings(541), seen["scan"][0], strict=True):
        ray = LineString(xy([origin, origin + 10 * np.exp(1j * (yaw + bearing))]))
        hits = ray.intersection(things)
        expected = 10 if hits.is_empty else Point(origin.real, origin.imag).distance(hits)
        errors.append(min(reading, 10) - expected)
    assert np.std(errors) == pytest.approx(0.01, abs=0.002)


def test_an_episode_ends_at_the_goal_or_where_shapely_finds_a_collision():
    endings = set()
    for seed in range(12):
        plant = Plant(AMR)
        plant.reset(seed)
        things = fixed_things(world := plant._simulator)
        while not plant.over:
            plant.hold(AMR.controller(plant.observe()))
            body = Polygon(xy(world._places[0] + world._corners * np.exp(1j * world._yaws[0])))
            assert not body.intersects(things)
        endings.add(plant.succeeded)
        assert plant.succeeded or (plant.total_cost > 0 and body.distance(things) < 0.11)
    assert endings == {True, False}


def test_the_motors_obey_late_and_within_their_limits():
    drive = replace(AMR.roles.drive, latency=0.25)
    world = planar_task(replace(AMR.robot, roles=replace(AMR.roles, drive=drive))).simulator(1)
    world.reset([0])
    speeds = []
    for command in [0.3] * 6 + [0.0] * 5:
        world.step(np.array([[command, 0.0]]))
        speeds.append(world._twists[0, 0])
    np.testing.assert_allclose(speeds, [0, 0, 0.1, 0.2, 0.3, 0.3, 0.3, 0.3, 0.15, 0, 0], atol=1e-9)


def test_an_episode_does_not_depend_on_the_other_copies():
    alone, many = AMR.simulator(1), AMR.simulator(3)
    alone.reset([5]), many.reset([1, 5, 2])
    for _ in range(20):
        one, each = alone.observe(), many.observe()
        np.testing.assert_allclose(one["scan"][0], each["scan"][1], atol=1e-3)
        alone.step(AMR.controller(one)), many.step(AMR.controller(each))
