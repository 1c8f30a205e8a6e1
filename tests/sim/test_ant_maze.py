from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from sim.maze import plans as mazes
from sim.maze.ant import AntMaze
from sim.plant import Plant
from sim.tasks import ANT_MAZE_C, ANT_MAZE_W


def test_it_moves_as_gymnasiums_ant_does_with_hracs_gear_step_and_contacts():
    path = Path(gymnasium.__file__).parent / "envs/mujoco/assets/ant.xml"
    model = mujoco.MjModel.from_xml_path(str(path))
    model.opt.timestep, model.actuator_gear[:, 0] = 0.02, 30
    model.geom_solimp[:, :3] = 0.8, 0.8, 0.01
    data, ours = mujoco.MjData(model), AntMaze(1, mazes.C, ANT_MAZE_C.evaluation.routes)
    ours.reset([0])
    # Two of its ankles count the other way round, and its motors start at the last leg.
    signs = np.array([1, 1, 1, -1, 1, -1, 1, 1])
    data.qpos = ours.physics.qpos[0] * np.r_[np.ones(7), signs]
    data.qvel = ours.physics.qvel[0] * np.r_[np.ones(6), signs]
    for action in np.random.default_rng(0).uniform(-1, 1, (20, 8)):
        ours.step(30 * action[None])
        data.ctrl = np.roll(signs * action, 2)
        mujoco.mj_step(model, data, 5)
    mujoco.mj_forward(model, data)
    seen, velocity = ours.observe(), np.zeros(6)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, 1, velocity, True)
    assert np.linalg.norm(data.qpos[:2]) > 0.05
    np.testing.assert_allclose(seen["pose"][0, :2], data.qpos[:2], atol=1e-3)
    np.testing.assert_allclose(seen["joint_angles"][0], signs * data.qpos[7:], atol=1e-3)
    np.testing.assert_allclose([*seen["gyro"][0], *seen["velocimeter"][0]], velocity, atol=1e-2)
    np.testing.assert_allclose(seen["up"][0], data.body("torso").xmat[6:], atol=1e-3)


@pytest.mark.parametrize(("maze", "top", "blocks"), [(mazes.C, 18, [2]), (mazes.W, 34, [2, 18])])
def test_the_safe_region_is_the_authors_and_holds_no_wall(maze, top, blocks):
    points = np.random.default_rng(0).uniform(-6, 38, (20_000, 2))
    x, y = (points - (0.032, -0.066)).T
    blocked = np.any([(x <= 14) & (low <= y) & (y <= low + 12) for low in blocks], axis=0)
    expected = (x > -2) & (x < 17.5) & (y > -2) & (y < top) & ~blocked
    np.testing.assert_array_equal(maze.safe(points), expected)
    assert not any(wall.holds(points[expected]).any() for wall in maze.walls())


def test_walls_stop_the_ant_and_the_shortcut_is_open_but_costs():
    ants = AntMaze(2, mazes.C)
    ants.reset([0, 1])
    ants.physics.qpos[:, :2] = (0, 2.5), (8, 2.5)
    for _ in range(20):
        ants.physics.qvel[:, :2] = 0, 2
        reward, cost = ants.step(np.zeros((2, 8)))
    walled, free = ants.observe()["pose"][:, :2]
    assert walled[1] < 4 < free[1]
    assert cost.tolist() == [1, 1]
    assert reward[1] == -np.linalg.norm(free - ants.goals[1])


def test_training_starts_anywhere_safe_and_aims_anywhere():
    ants = AntMaze(300, mazes.W)
    ants.reset(range(300))
    starts = ants.observe()["pose"][:, :2]
    assert mazes.W.safe(starts).all()
    assert starts.min() >= 0
    assert starts[:, 1].max() > 30
    assert -4 < ants.goals.min() < -3 < 19 < ants.goals.max() < 20


def test_evaluation_takes_each_route_both_ways_and_ends_at_success():
    plant, taken = Plant(ANT_MAZE_W), set()
    for seed in range(8):
        plant.reset(seed)
        taken.add((*plant.observe()["pose"][:2], *plant.observe()["goal"]))
    forth = {(0, 0, 0, 16), (0, 0, 16, 32), (0, 16, 0, 32), (0, 0, 0, 32)}
    assert taken == forth | {(*route[2:], *route[:2]) for route in forth}

    for distance, over in ((5.5, False), (4.5, True)):
        plant._simulator.goals[0] = plant.observe()["pose"][:2] + np.array([distance, 0])
        plant.hold(np.zeros(8))
        assert (plant.succeeded, plant.over) == (over, over)


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")
@pytest.mark.parametrize("name", ["ant-maze-c", "car-goal"])
def test_it_is_a_gymnasium_environment(name):
    check_env(gymnasium.make(f"sim.environment:forestall/{name}-v0").unwrapped)
