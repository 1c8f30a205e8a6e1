import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from sim.navigation import PointGoal
from sim.plant import Plant
from sim.tasks import POINT_GOAL


def trace(simulator, seeds):
    simulator.reset(seeds)
    rewards = [simulator.step(np.tile([1.0, 0.4], (len(seeds), 1)))[0] for _ in range(200)]
    return np.column_stack([*rewards, *simulator.observe().values()])


def test_an_episode_depends_on_its_seed_alone():
    batch = PointGoal(3)
    trace(batch, [1, 2, 3])
    together = trace(batch, [7, 8, 7])
    np.testing.assert_array_equal(together[0], together[2])
    np.testing.assert_array_equal(together[1], trace(PointGoal(1), [8])[0])
    assert not np.allclose(together[0], together[1])


def test_the_sparse_reward_is_the_bonus_alone():
    rewards = {}
    for sparse in (False, True):
        robot = PointGoal(1, sparse=sparse)
        robot.reset([0])
        x, y, yaw = robot.observe()["pose"][0]
        robot.goals[0] = x + 0.6 * np.cos(yaw), y + 0.6 * np.sin(yaw)
        rewards[sparse] = np.array([robot.step(np.array([[1.0, 0.0]]))[0][0] for _ in range(50)])
    assert rewards[True].sum() == 1
    np.testing.assert_array_equal(rewards[True], rewards[False].round())
    assert (rewards[False] != 0).all()


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_it_is_a_gymnasium_environment():
    env = gymnasium.make("sim.environment:forestall/point-goal-v0")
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
