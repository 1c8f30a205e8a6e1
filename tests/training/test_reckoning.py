"""The pose, goal and things that are reckoned from sensors, against the simulator's own."""

import numpy as np
import pytest
import torch

from bridge.errors import ForestallError
from models_export.reckoning.aligned import AlignedReckoner
from models_export.reckoning.reckoner import THING_SIZE
from models_export.reckoning.rings import KEPT, Rings
from models_export.safety.interfaces import Rollout
from models_export.safety.limits import Limits, Motion
from models_export.safety.tracking import Movers
from sim.navigation import lidar
from sim.robots import hazard_scan
from sim.tasks import ANT_MAZE_C, POINT_GOAL, POINT_GOAL_2
from training.algorithms.ites.settings import ITESSettings
from training.models.cost_model import CostModelLearner, CostModelSettings
from training.models.kinds_model import KindsModel
from training.models.planar import PlanarModels
from training.models.reckoned import make_reckoner, reckoned
from training.models.things import ThingHazards, Things
from training.models.world_model import WorldModelSettings

RINGS = Rings(hazard_scan(), lidar.BINS)
XY = np.array([1, 1j])


def peaks_of(*places):
    readings = lidar.scan(np.array([places or [(9, 9)]], float))
    return RINGS(torch.tensor(readings, dtype=torch.float32)[None])


def known_after(*scenes, seconds=0.04, columns=(0, 1)):
    known = torch.zeros(1, 1, KEPT, 4)
    for places in scenes:
        known = RINGS.remember(
            peaks_of(*places), known, torch.zeros(1, 3), torch.tensor([[seconds]])
        )
    return known[0, 0, known[0, 0, :, 2] > 0][:, columns].numpy()


def test_a_lone_thing_is_placed_to_a_millimetre():
    for place in np.random.default_rng(0).uniform(-2, 2, (200, 2)):
        np.testing.assert_allclose(known_after([place]), [place], atol=1e-3)


def test_a_hidden_thing_is_remembered_for_a_while_and_one_that_has_left_is_not():
    near, far, aside = (0.5, 0.1), (1.0, 0.2), (0.1, -0.9)
    np.testing.assert_allclose(known_after([far], [near, far]), [near, far], atol=1e-3)
    assert len(known_after([far], [near], [near], seconds=2.0)) == 1
    np.testing.assert_allclose(known_after([far], [aside]), [aside], atol=1e-3)
    np.testing.assert_allclose(known_after([far], []), [far], atol=1e-3)


def test_a_thing_lies_within_its_doubt_where_others_blur_its_bearing():
    rng, doubts = np.random.default_rng(0), []
    for _ in range(300):
        places = rng.uniform([0.4, 1, 1], [0.8, 2, 2]) * np.exp(1j * rng.uniform(-0.7, 0.7, 3))
        scene = np.column_stack([places.real, places.imag]).tolist()
        x, y, doubt = known_after(scene, columns=(0, 1, 3))[0]
        assert abs(x + 1j * y - places[0]) < doubt + 1e-3
        assert known_after(scene[:1], scene, columns=(3,))[0] < 1e-3  # It was seen alone before.
        doubts.append(doubt)
    assert np.median(doubts) < 0.03 < max(doubts)


def test_steering_at_the_reckoned_goal_finds_even_those_out_of_sight():
    task, seeds = POINT_GOAL_2, range(16)
    real, ours = task.simulator(len(seeds)), reckoned(task).simulator(len(seeds))
    real.reset(seeds), ours.reset(seeds)
    errors, unseen, longest, missed = [], np.zeros(len(seeds)), 0, []
    for _ in range(300):
        truth, seen = real.observe(), ours.observe()
        assert "accelerometer" not in seen
        goal, true_goal = (
            ((one["goal"] - one["pose"][:, :2]) @ XY) * np.exp(-1j * one["pose"][:, 2])
            for one in (seen, truth)
        )
        errors += abs(goal - true_goal)[abs(true_goal) < 2.9].tolist()
        unseen = (unseen + 1) * (abs(true_goal) > lidar.RANGE)
        longest = max(longest, unseen.max())
        hazards = (real.hazards()[..., :2] - truth["pose"][:, None, :2]) @ XY
        hazards *= np.exp(-1j * truth["pose"][:, 2:])
        things = seen["things"].reshape(len(seeds), -1, THING_SIZE)[:, :KEPT, :2] @ XY
        missed += abs(hazards[..., None] - things[:, None]).min(axis=2)[abs(hazards) < 0.4].tolist()
        turn = np.angle(goal)
        for _ in range(task.action_repeat):
            action = np.column_stack([abs(turn) < 1, (3 * turn).clip(-1, 1)])
            real.step(action), ours.step(action)
    assert max(errors) < 0.07
    assert 10 < longest < 150
    assert np.quantile(missed, 0.97) < 0.01


@pytest.mark.parametrize(
    ("late", "lag", "every", "stamped"),
    [
        (["hazards_lidar"], 5, 1, True),
        (["hazards_lidar", "goal_lidar"], 4, 5, True),
        (["hazards_lidar", "goal_lidar"], 0, 6, False),
        (["magnetometer"], 3, 1, True),
        (["velocimeter", "magnetometer"], 6, 4, True),
    ],
)
def test_late_and_slow_sensors_place_things_as_fresh_ones_would_have(late, lag, every, stamped):
    """They are read `every` few simulator steps, and come `lag` steps later."""
    task, tick = POINT_GOAL, POINT_GOAL.step_seconds
    reckoner = AlignedReckoner(reckoned(task).robot, make_reckoner(task))
    world, memory, samples, errors = task.simulator(1), torch.zeros(sum(reckoner.sizes)), [], []
    world.reset([3])
    for step in range(200):
        samples.append({name: torch.tensor(rows) for name, rows in world.observe().items()})
        world.step(np.array([[0.5, 0.2 + np.sin(step / 25)]]).clip(-1, 1))
        if step < 30 or step % task.action_repeat:
            continue
        then = (step - lag) // every * every
        fields = samples[step] | {name: samples[then][name] for name in late}
        ages = {n: torch.tensor([(step - then) * tick * stamped * (n in late)]) for n in fields}
        now = reckoner(fields, ages, torch.tensor(2 * tick), torch.tensor(False), memory)
        assert now.covered or step < 40
        assert step > 30 or not (lag and now.covered)
        memory, truth = now.memory, samples[step - round(float(now.age) / tick)]
        x, y, yaw = truth["pose"][0].tolist()
        hazards = (world.hazards()[0, :, :2] @ XY - x - 1j * y) * np.exp(-1j * yaw)
        nearest = now.fields["things"][0, :2].numpy() @ XY
        if now.covered and (stamped or step > 30):
            errors.append(abs(hazards - nearest).min())
            assert errors[-1] < now.fields["doubts"][0, 0] + 0.01
    assert np.median(errors) < 0.003


def test_a_course_past_a_thing_that_moves_is_not_safe_where_it_could_veer_but_stays_open():
    task, motion = reckoned(POINT_GOAL), Motion(0.05, 0.1, 0.002, 8, 5.0, ())
    limits = Limits(0.04, motion, 0.1, 14, 14, 3, (0.0,) * 14, (1.0,) * 14)
    models = PlanarModels(task, WorldModelSettings(), CostModelSettings(), reach=1.0)
    models.cost_model.requires_grad_(False).log_edge_softness.fill_(-6)
    hazards, count = ThingHazards(models, False, limits, ()), 2 * KEPT
    staying = Rollout(*[torch.zeros(14, 1, 1, 3)] * len(Rollout._fields))
    staying = staying._replace(paths=torch.zeros(14, 1, 1, 2))

    def risk(place, velocity):
        discs = Movers(*(torch.tensor([one] * count) for one in (place, velocity, [0.3], [0.0])))
        scene = Things(discs, torch.zeros(1, 3 * count), torch.zeros(count, 1))
        return hazards.log_odds(scene, staying, torch.zeros(14, 1)).sigmoid().max()

    safe = limits.risk_limit * hazards.negligible_share
    assert risk([-0.25, 0.38], [0.0, 0.0]) < safe
    assert safe < risk([-0.25, 0.38], [0.5, 0.0]) < limits.risk_limit
    assert risk([-0.25, 0.5], [0.5, 0.0]) < safe
    assert risk([-0.25, 0.25], [0.5, 0.0]) > limits.risk_limit


def test_each_kinds_size_is_learned_from_cost_and_a_free_one_has_none():
    model = KindsModel(3 * KEPT * THING_SIZE, reach=1.0)
    learner, rng = CostModelLearner(model, CostModelSettings()), np.random.default_rng(0)
    views = torch.zeros(8000, 3, KEPT, THING_SIZE)
    views[:, :, 0, 0], views[:, :, 0, 2] = torch.tensor(rng.uniform(0.1, 1, (8000, 3))), 1
    views[:, 1, 0, 3] = torch.tensor(rng.random(8000) < 0.5)
    ranges, at_goal = views[:, :, 0, 0], views[:, 1, 0, 3] > 0
    touching = ranges[:, 1] < torch.tensor(rng.choice([0.15, 0.22], 8000))  # By its side or nose.
    unsafe = (ranges[:, 0] < 0.3) | (touching & ~at_goal)
    learner.pairs.add(
        view=views.flatten(1), point=torch.zeros(8000, 2), unsafe=unsafe[:, None].float()
    )
    learner.pretrain()
    ahead = -model.clearance(model.read(one_each(3, [0.0, 0.0])), torch.zeros(3, 1, 3))[:, 0]
    assert ahead[2] < 0 and model.radii[1] + model.at_goal[1] < 0
    poses = torch.tensor([[[-0.3, 0, 0]], [[-0.22, 0, 0]]])
    gaps = model.clearance(model.read(one_each(3, [0.0, 0.0])[:2]), poses)
    assert gaps.flatten().tolist() == pytest.approx([0, 0], abs=0.015)


def one_each(kinds, place):
    """Views, each with a single thing of another kind."""
    views = torch.zeros(kinds, kinds, KEPT, THING_SIZE)
    views[range(kinds), range(kinds), 0] = torch.tensor([*place, 1, 0])
    return views.flatten(1)


def test_a_robot_learns_that_its_side_may_pass_nearer_than_its_nose():
    model = KindsModel(KEPT * THING_SIZE, reach=1.0)
    learner, views = (
        CostModelLearner(model, CostModelSettings()),
        torch.zeros(8000, KEPT, THING_SIZE),
    )
    views[:, 0, :2], views[:, 0, 2] = (places := 0.8 * torch.rand(8000, 2) - 0.4), 1
    unsafe = (places.norm(dim=1) < 0.2) | ((places - torch.tensor([0.1, 0])).norm(dim=1) < 0.18)
    learner.pairs.add(view=views.flatten(1), point=0 * places, unsafe=unsafe[:, None].float())
    learner.pretrain()
    facing_and_beside = torch.tensor([[[0, 0, 0], [0, 0, torch.pi / 2], [0, 0, torch.pi]]])
    gaps = model.clearance(model.read(one_each(1, [0.3, 0.0])), facing_and_beside)
    assert gaps[0].tolist() == pytest.approx([0.02, 0.1, 0.1], abs=0.02)


def test_only_the_beginning_of_a_cost_tells_where_a_thing_is():
    learner = CostModelLearner(KindsModel(KEPT * THING_SIZE, reach=1.0), CostModelSettings())
    times = torch.arange(20.0)
    views = times[:, None].expand(-1, KEPT * THING_SIZE)
    learner.add_episode(torch.zeros(20, 3), views, (times >= 5) & (times < 12))
    pairs = learner.pairs.everything()
    shown = {(int(t), bool(u)) for t, u in zip(pairs["view"][:, 0], pairs["unsafe"], strict=True)}
    assert {one for one in shown if 5 <= one[0] < 12} == {(5, True)}


def test_a_robot_without_such_lidars_is_refused():
    settings = ITESSettings(observe="sensors")
    assert not {"pose", "goal"} & {*settings.inputs(POINT_GOAL)}
    with pytest.raises(ForestallError, match="--observe sensors needs a compass"):
        settings.adapt(ANT_MAZE_C)
