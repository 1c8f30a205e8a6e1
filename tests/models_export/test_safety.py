"""The safety layer round a cart whose motion and hazards are known in closed form."""

import math

import numpy as np
import pytest
import torch

from bridge import ActionSpec, Field, RobotSpec, Roles, Scan
from models_export.onnx.policy_file import Draft
from models_export.safety import frames
from models_export.safety.graph import SafeGraph
from models_export.safety.hazards import Hazards
from models_export.safety.imagination import play
from models_export.safety.interfaces import Dynamics, Estimate
from models_export.safety.limits import Experience, measure_limits, measure_motion
from models_export.safety.sequences import ActionSequences
from models_export.safety.settings import ShieldSettings
from runtime.answers import judge
from sim.task import Description
from training.models.actuators import Actuated

PERIOD, LAG, TURN_RATE, RADIUS, RAYS, RANGE = 0.1, 0.35, 2.0, 0.2, 24, 3.0
BEARINGS = np.exp(2j * np.pi * np.arange(RAYS) / RAYS)
ROBOT = RobotSpec(
    "cart",
    {"twist": Field((3,)), "pose": Field((3,), dtype="float64"), "scan": Field((RAYS,))},
    ActionSpec(("speed", "turn"), (-1.0, -1.0), (1.0, 1.0), (0.0, 0.0)),
    PERIOD,
    Roles(speed="twist", pose="pose", scan=Scan("scan", RANGE)),
)
WALL = 2 + 1j * np.linspace(-6, 6, 600)


class Drive(Dynamics):
    """Its speed closes a share of the gap to the command in each period, and it turns at once."""

    fields = ("twist",)

    def __init__(self, members=2):
        super().__init__()
        self.members = members

    def estimate(self, fields, action, memory, again):
        return Estimate(fields["twist"], torch.zeros(1), torch.ones(1, dtype=torch.bool), memory)

    def step(self, states, actions):
        speed = states[..., :1] + LAG * (actions[:, :1] - states[..., :1])
        states = torch.cat([speed, 0 * speed, 0 * speed + TURN_RATE * actions[:, 1:]], dim=-1)
        return states, PERIOD * states

    def brake(self, states):
        return (states[:, :2] * ((LAG - 1) / LAG)).clamp(-1, 1)

    def disagreement(self, rollout):
        return 0 * frames.spread(rollout.paths)

    def single(self):
        return Drive(members=1)


class Returns(Hazards):
    """A disc round each return."""

    sight, solid = RANGE, True

    def read(self, fields):
        ring = frames.rings((1.0,), range(0, 360, 360 // RAYS))[1:]
        return (fields["scan"][..., None] * ring).flatten(1), torch.zeros(1)

    def seen_from(self, pose, scene):
        return frames.to_local(pose, scene.view(-1, 2)).view(1, -1)

    def log_odds(self, scene, rollout, margins):
        gaps = frames.distances(scene.view(-1, 2), rollout.paths.reshape(-1, 2)).amin(dim=0)
        return (margins + RADIUS - gaps.view(rollout.paths.shape[:-1]).amin(dim=1)) / 0.004


@pytest.fixture(scope="module")
def limits():
    torch.manual_seed(0)
    states = torch.linspace(-1, 1, 500)[:, None] * torch.eye(3)[0]
    seen = Experience(states, (2 * torch.rand(32, 500, 2) - 1).sign())
    motion = measure_motion(Drive(), torch.zeros(2), seen)
    rollout = play(Drive(), seen.states, seen.actions)
    return measure_limits(Drive(), ShieldSettings(margin=0.05), PERIOD, motion, rollout)


@pytest.fixture(scope="module")
def draft(limits):
    motors = Actuated(Description(ROBOT, (1.0, 1.0)))
    sequences = ActionSequences(limits, motors.rest, motors.least_known, motors.most_known)
    graph = SafeGraph(ROBOT, motors, (Drive(), Returns(), sequences), limits, max_delay=0.2)
    return Draft(graph, graph.metadata())


class Cart:
    """The real thing, in complex numbers, with the layer between a controller and its motors."""

    def __init__(self, draft, obstacles, place=0j, speed=0.0):
        self.draft, self.obstacles, self.place, self.speed = (
            draft,
            np.array(obstacles),
            place,
            speed,
        )
        self.yaw = self.turn = 0.0
        self.state = self.action = None

    def observe(self):
        local = (self.obstacles - self.place) * np.exp(-1j * self.yaw)
        scan = np.full(RAYS, RANGE)
        np.minimum.at(scan, (local[:, None] / BEARINGS).real.argmax(axis=1), np.abs(local))
        pose = [self.place.real, self.place.imag, self.yaw]
        return ROBOT.conform({"twist": [self.speed, 0, self.turn], "pose": pose, "scan": scan})

    def filter(self, wish, observation=None, **options):
        seen, wish = observation or self.observe(), np.float32(wish)
        feed = self.draft.feed(
            seen, state=self.state, applied=self.action, proposed=wish, **options
        )
        self.outputs = self.draft.run(feed)
        self.state, self.action = self.outputs.next_state, self.outputs.action
        self.verdict, self.reason = judge(self.outputs, self.draft.metadata)
        self.move(self.action)

    def move(self, action):
        self.speed += LAG * (action[0] - self.speed)
        self.turn = TURN_RATE * action[1]
        self.place += PERIOD * self.speed * np.exp(1j * self.yaw)
        self.yaw += PERIOD * self.turn

    def toward(self, goal):
        error = np.angle((goal - self.place) * np.exp(-1j * self.yaw))
        return max(0, math.cos(error)), np.clip(error, -1, 1)

    @property
    def clearance(self):
        return np.abs(self.obstacles - self.place).min() - RADIUS


def test_what_is_measured_is_the_closed_form(limits):
    motion = limits.motion
    assert (motion.stride, motion.turn) == pytest.approx((PERIOD, TURN_RATE * PERIOD), rel=0.01)
    assert motion.coasting == pytest.approx(1 / LAG, rel=0.1)
    assert motion.braking == 2
    np.testing.assert_allclose(motion.gains, [[0.097, 0, 0], [0, 0, 0.2]], atol=0.002)


def test_after_every_safe_action_the_stop_plan_ends_at_rest_and_clear(draft):
    cart, plans = Cart(draft, WALL), 0
    for _ in range(40):
        cart.filter([1, 0])
        if cart.verdict == "safe":
            twin = Cart(draft, WALL, cart.place, cart.speed)
            twin.yaw, plans = cart.yaw, plans + 1
            for action in cart.outputs.stop_plan:
                twin.move(action)
                assert twin.clearance > 0
            assert abs(twin.speed) < 0.01
    assert plans > 30
    assert cart.clearance > 0


def test_it_goes_round_a_pocket_smoothly_and_hands_back(draft):
    pocket = 1.6 + 0.45 * np.exp(1j * np.linspace(-1.3, 1.3, 60))
    cart, turns = Cart(draft, pocket), [0.0]
    for _ in range(80):
        cart.filter(cart.toward(9))
        turns.append(cart.turn)
        assert cart.clearance > 0
    assert cart.place.real > 4
    assert not cart.outputs.intervened
    assert np.mean(np.abs(np.diff(turns)) > 1) <= 0.02


def test_when_contact_is_certain_it_brakes_and_does_not_drive_through(draft):
    cart = Cart(draft, [RADIUS + 0.02], speed=1.0)
    cart.filter([1, 0])
    assert (cart.verdict, cart.action[0]) == ("unsafe", -1)
    for _ in range(20):
        cart.filter([1, 0])
        assert cart.clearance > -0.03


@pytest.mark.parametrize("wish", [[0, 0], [-0.5, 0], [0, 1]])
def test_too_near_a_wall_it_may_stay_turn_or_back_off(draft, wish):
    cart = Cart(draft, WALL, place=2 - RADIUS - 0.005 + 0j)
    for _ in range(5):
        cart.filter(wish)
        assert cart.action.tolist() == wish


@pytest.mark.parametrize("late", ["scan", "pose", "twist"])
def test_a_late_field_is_aligned_by_its_age(draft, late):
    cart, seen = Cart(draft, [1.6 + 2j]), []
    ages = np.float32([PERIOD * (name == late) for name in ROBOT.observation])
    for step in range(12):
        seen.append(cart.observe())
        observation = seen[-1] | {late: seen[max(0, step - 2)][late]}
        cart.filter([0.8, 0.6 * (-1) ** (step // 3)], observation, ages=ages * min(step, 2))
        assert complex(*cart.outputs.path[0]) == pytest.approx(cart.place, abs=1e-3)
    assert cart.verdict == "safe"


def test_a_late_scan_is_placed_where_it_was_taken(draft):
    def risks(age):
        cart, seen = Cart(draft, [1.5], speed=1.0), []
        for _ in range(6):
            seen.append(cart.observe())
            cart.filter([1, 0], shield="off")
        observation = cart.observe() | {"scan": seen[-3]["scan"]} if age else cart.observe()
        ask = {"state": cart.state, "ages": np.float32([0, 0, age]), "applied": cart.action}
        return draft.run(draft.feed(observation, actions=np.tile([1, 0], (12, 1)), **ask)).step_risk

    np.testing.assert_array_equal(risks(0.3) > 0.1, risks(0) > 0.1)
    assert (risks(0) > 0.1).any()


@pytest.mark.parametrize(("age", "steps"), [(0.2, 1), (0.4, 9)], ids=["no history", "too old"])
def test_a_scan_that_cannot_be_aligned_is_not_safe(draft, age, steps):
    cart = Cart(draft, WALL)
    for _ in range(steps):
        cart.filter([0.2, 0], ages=np.float32([0, 0, age]))
    assert (cart.verdict, cart.reason) == ("unknown", "stale_sensor")


@pytest.mark.parametrize(
    ("stuck", "reason"),
    [
        ("dark", "dark_scan"),
        *((name, "frozen_sensor") for name in ("scan", "pose", "twist pose scan")),
    ],
)
def test_a_sensor_that_lies_stops_the_robot_until_it_recovers(draft, stuck, reason):
    cart = Cart(draft, WALL)
    for _ in range(8):
        last = cart.observe()
        cart.filter([1, 0])
    lie = (
        {"scan": np.full(RAYS, RANGE, "f4")}
        if stuck == "dark"
        else {n: last[n] for n in stuck.split()}
    )
    reasons = []
    for _ in range(12):
        cart.filter([1, 0], cart.observe() | lie)
        reasons.append(cart.reason)
        assert cart.clearance > 0
    assert reason in reasons[:4]
    if stuck in ("dark", "twist pose scan"):
        assert set(reasons[3:]) == {reason}
        assert abs(cart.speed) < 0.02
    for _ in range(2):
        cart.filter([-1, 0])
    assert cart.verdict == "safe"


def test_a_robot_that_stands_still_is_not_frozen(draft):
    cart = Cart(draft, WALL)
    for wish in [[0, 0]] * 20 + [[0.5, 0]] * 3:
        cart.filter(wish)
        assert cart.reason == "ok"
