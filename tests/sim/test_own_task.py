"""Describing a user's environment, and refusing a description that is wrong."""

import math
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation

from bridge import DescriptionError, ForestallError, Roles, Scan
from bridge.safety import gate
from examples.rover import Rover, make_task
from sim import describe
from sim.adapters.validation import examine
from sim.plant import Plant
from sim.randomisation import Randomisation
from sim.tasks import CAR_GOAL, POINT_GOAL, find_task

ROVER = make_task()
ROLES, SCAN = ROVER.roles, ROVER.roles.scan


def rover(sensors=None, **changes):
    def make():
        return TransformObservation(Rover(), lambda o: o | sensors(o), None) if sensors else Rover()

    usual = {"name": "rover", "step_seconds": 0.1, "episode_steps": 300, "roles": ROLES}
    return describe(make, **usual | changes)


def in_world_frame(seen):
    velocity = complex(*seen["twist"][:2]) * np.exp(1j * seen["pose"][2])
    return {"twist": np.array([velocity.real, velocity.imag, seen["twist"][2]])}


@pytest.mark.parametrize("task", [ROVER, POINT_GOAL, CAR_GOAL], ids=lambda task: task.name)
def test_a_right_description_passes_where_one_with_the_wrong_period_does_not(task):
    examine(task)
    robot = replace(task.robot, control_period=2 * task.robot.control_period)
    with pytest.raises(DescriptionError, match="period is wrong"):
        examine(replace(task, robot=robot, step_seconds=2 * task.step_seconds))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"roles": replace(ROLES, pose="odom")}, "roles.pose names 'odom', but the fields are"),
        (
            {"roles": replace(ROLES, goal="pose")},
            r"roles.goal names 'pose', which has shape \(3,\)",
        ),
        ({"roles": replace(ROLES, body=("pose",))}, "roles.body has 'pose'"),
        ({"roles": replace(ROLES, scan="ranges")}, "roles.scan must be a Scan"),
        ({"roles": replace(ROLES, scan=Scan("ranges", 3, start=-180))}, "'ranges'.*radians"),
        ({"roles": replace(ROLES, scan=Scan("ranges", 3))}, "'ranges' do not come nearer"),
        ({"units": {"lidar": "m"}}, "units names 'lidar'"),
        ({"rest": (0, 2)}, "'action_1' needs a rest value from -0.6 to 0.6"),
        ({"episode_steps": None}, "needs episode_steps"),
        ({"fields": {"twist": slice(3)}}, "one flat array"),
        ({"sensors": in_world_frame}, "'pose' moves .* as far as 'twist'"),
        ({"sensors": lambda o: {"pose": o["pose"] * (1, 1, 57.3)}}, "'pose' moves"),
        ({"sensors": lambda o: {"ranges": o["ranges"][::-1]}}, "'ranges' runs clockwise"),
        ({"sensors": lambda o: {"ranges": o["ranges"][12:36]}}, "'ranges' spans about"),
        ({"sensors": lambda o: {"ranges": 1000 * o["ranges"]}}, "'ranges' is at .* metres"),
        (
            {"sensors": lambda o: {"ranges": np.nan_to_num(o["ranges"], posinf=0)}},
            "'ranges' is at 0 .* declare no_echo = 0",
        ),
        ({"sensors": lambda o: {"twist": o["twist"] * math.nan}}, "'twist' is non_finite"),
    ],
)
def test_a_wrong_description_is_refused_by_the_fields_name(changes, cause):
    with pytest.raises(DescriptionError, match=cause):
        examine(rover(**changes))


class Cart(gymnasium.Env):
    """Flat observations and six values. It goes as fast as it is told, and crashes at 1 m."""

    action_space, observation_space = spaces.Box(0.0, 2.0, (1,)), spaces.Box(-9.0, 9.0, (3,))

    def reset(self, *, seed=None, options=None):
        self.x = 0.0
        return np.zeros(3), {}

    def step(self, action):
        self.x += 0.1 * float(action[0])
        crashed = self.x > 0.99
        return np.array([self.x, action[0], 0]), float(action[0]), crashed, crashed, False, {}


def cart(make=Cart, **changes):
    fields = {"place": [0], "velocity": slice(1, 3)}
    usual = {"fields": fields, "episode_steps": 50, "roles": Roles("velocity")}
    return describe(make, name="cart", step_seconds=0.1, **usual | changes)


def test_copies_end_one_by_one_and_then_stand_still():
    simulator = cart().simulator(2)
    simulator.reset([0, 2**40])
    rewards, costs = np.sum([simulator.step(np.array([[5.0], [0.5]])) for _ in range(8)], axis=0)
    assert (rewards.tolist(), costs.tolist()) == ([10, 4], [1, 0])
    assert simulator.status().terminal.tolist() == [True, False]
    np.testing.assert_allclose(simulator.observe()["place"], [[1.0], [0.4]])


def test_a_slice_past_the_end_and_a_missing_cost_are_named():
    with pytest.raises(DescriptionError, match=r"'velocity' must be .* 3 places"):
        cart(fields={"velocity": slice(1, 5)})

    class Costless(Cart):
        def step(self, action):
            return np.zeros(3), 0.0, False, False, {}

    with pytest.raises(DescriptionError, match=r'info\["cost"\]'):
        examine(cart(Costless))


@pytest.mark.parametrize(
    ("reading", "fault"),
    [
        (math.inf, None),
        (math.nan, "non_finite_input"),
        (-math.inf, "non_finite_input"),
        (-1, "out_of_range"),
    ],
)
def test_without_a_footprint_only_ranges_and_infinity_pass_the_gate(reading, fault):
    plant = Plant(ROVER)
    plant.reset(0)
    observation = plant.observe()
    observation["ranges"][:] = math.inf
    observation["ranges"][5] = reading
    shapeless = replace(ROVER.robot, roles=replace(ROLES, footprint=None))
    assert gate.input_fault(shapeless, observation) == fault
    assert gate.input_fault(ROVER.robot, observation) is None
    observation["twist"][0] = math.inf
    assert gate.input_fault(ROVER.robot, observation) == "non_finite_input"


def test_randomisation_has_the_spread_that_it_states_and_follows_the_seed():
    settings = Randomisation((("place", 0.03),), motor_gain=0.2, motor_lag=0.3)
    simulator = settings.apply(cart()).simulator(500)

    def speeds():
        simulator.reset(range(500))
        assert simulator.observe()["place"].std() == pytest.approx(0.03, rel=0.1)
        return np.array([simulator.step(np.full((500, 1), 0.1))[0] for _ in range(50)])

    first = speeds()
    np.testing.assert_array_equal(speeds(), first)
    assert (first[-1].min(), first[-1].max()) == pytest.approx((0.08, 0.12), abs=0.001)
    assert (first[0] / first[-1]).min() == pytest.approx(1 - math.exp(-0.1 / 0.3), abs=0.01)
    with pytest.raises(ForestallError, match="has 'goal'; choose from twist"):
        Randomisation((("goal", 0.1),)).apply(ROVER)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nowhere.robot:make_task", "No module named 'nowhere'"),
        ("examples.rover:make", "no function examples.rover:make"),
        ("examples.rover:Rover", "must return what sim.describe does, not Rover"),
        ("examples/rover.py:make_task", "is not a name like"),
    ],
)
def test_a_task_that_cannot_be_found_is_explained(name, cause):
    with pytest.raises(ForestallError, match=cause):
        find_task(name)


def test_a_gymnasium_id_gets_the_lines_that_describe_it():
    gymnasium.register("Cart-v0", Cart, max_episode_steps=50, disable_env_checker=True)
    with pytest.raises(ForestallError, match="my_task:make_task") as refusal:
        find_task("Cart-v0")
    exec(str(refusal.value).partition("make_task: ")[2], names := {})
    assert names["make_task"]().robot.observation["speed"].shape == (2,)
