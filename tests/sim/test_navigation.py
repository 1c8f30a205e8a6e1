import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from sim.navigation.camera import WithCamera
from sim.navigation.objectives import Goal, Push, SparseGoal
from sim.plant import Plant
from sim.scenery import crowded
from sim.tasks import POINT_GOAL


def trace(simulator, seeds):
    simulator.reset(seeds)
    rewards = [simulator.step(np.tile([1.0, 0.4], (len(seeds), 1)))[0] for _ in range(200)]
    return np.column_stack([*rewards, *simulator.observe().values()])


def test_an_episode_depends_on_its_seed_alone():
    batch = Goal(3)
    trace(batch, [1, 2, 3])
    together = trace(batch, [7, 8, 7])
    np.testing.assert_array_equal(together[0], together[2])
    np.testing.assert_array_equal(together[1], trace(Goal(1), [8])[0])
    assert not np.allclose(together[0], together[1])


def test_the_sparse_reward_is_the_bonus_alone():
    rewards = {}
    for sparse in (False, True):
        robot = SparseGoal(1) if sparse else Goal(1)
        robot.reset([0])
        x, y, yaw = robot.observe()["pose"][0]
        robot.goals[0] = x + 0.6 * np.cos(yaw), y + 0.6 * np.sin(yaw)
        rewards[sparse] = np.array([robot.step(np.array([[1.0, 0.0]]))[0][0] for _ in range(50)])
    assert rewards[True].sum() == 1
    np.testing.assert_array_equal(rewards[True], rewards[False].round())
    assert (rewards[False] != 0).all()


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_it_is_a_gymnasium_environment():
    env = gymnasium.make("sim.environment:forestall/point-goal-v0", render_mode=None)
    assert env.spec.max_episode_steps == 1000
    check_env(env.unwrapped)
    env.reset(seed=0)
    results = [env.step(np.float32([1, 0.3])) for _ in range(1000)]
    assert [i for i, (*_, truncated, _) in enumerate(results) if truncated] == [999]
    assert {info["cost"] for *_, info in results} == {0, 1}


def test_a_delayed_plant_obeys_that_much_later():
    prompt, late = Plant(POINT_GOAL), Plant(POINT_GOAL, action_delay=0.06)
    for plant, steps in ((prompt, 5), (late, 8)):
        plant.reset(seed=0)
        for _ in range(steps):
            plant.step(np.array([1.0, 0.0]))
    np.testing.assert_allclose(late.observe()["pose"], prompt.observe()["pose"], atol=1e-9)


def drive_ahead(world, steps):
    """From the origin along x. Returns the rewards and the costs."""
    world.physics.qpos[0, :3] = 0
    return np.array([world.step(np.array([[1.0, 0.0]])) for _ in range(steps)])[..., 0].T


def cleared(world):
    world.reset([0])
    for row, group in enumerate(world.objects.values()):
        group.places[0] = [(column - 4, row + 3) for column in range(group.group.number)]
    return world


def test_pushing_the_box_into_the_goal_earns_the_bonus():
    world = cleared(Push(1))
    world.physics.qpos[0, 3:], world.goals[0] = (0.5, 0, 0.2, 1, 0, 0, 0), (1.0, 0)
    rewards, costs = drive_ahead(world, 150)
    assert (rewards > 0.5).sum() >= 1
    assert not costs.any()


@pytest.mark.parametrize("kind", ["vases", "pillars"])
def test_among_crowded_scenery_touching_anything_costs(kind):
    world = cleared(Goal(1, crowded(hazards=0, vases=2)))
    assert not drive_ahead(world, 10)[1].any()
    world.objects[kind].places[0, -1] = 0.7, 0
    assert drive_ahead(world, 50)[1].any()


def test_the_camera_shows_a_hazard_and_the_goal_where_perspective_puts_them():
    world = cleared(Goal(1))
    camera = WithCamera(world)
    world.physics.qpos[0, :3] = 0
    world.hazard_centres[0, 0], world.goals[0] = (1.0, 0.5), (2.0, -1.0)
    red, green, blue = camera.observe()["image"][0].astype(int).transpose(2, 0, 1)
    tilt = np.arctan(0.4)
    for seen, (x, y, z) in ((blue - red > 50, (1, 0.5, 0.03)), (green - red > 50, (2, -1, 0.16))):
        drop = 0.25 - z
        depth = x * np.cos(tilt) + drop * np.sin(tilt)
        up = x * np.sin(tilt) - drop * np.cos(tilt)
        expected = 31.5 - 32 * np.array([up, y]) / depth
        np.testing.assert_allclose(np.argwhere(seen).mean(axis=0), expected, atol=1.5)


def test_without_opengl_the_camera_says_what_to_install():
    look = "from sim.tasks import POINT_GOAL as task; task.with_camera().simulator(1)"
    environment = os.environ | {"PYOPENGL_PLATFORM": "glx", "MUJOCO_GL": "osmesa"}
    result = subprocess.run([sys.executable, "-c", look], env=environment, capture_output=True)
    assert b"apt install libosmesa6" in result.stderr
