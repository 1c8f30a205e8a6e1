"""CERL's swerve, in a plane whose dynamics and hazard are known exactly."""

from types import SimpleNamespace

import torch

from training.cerl.settings import CERLSettings
from training.cerl.swerve import Swerve

AHEAD, STRIDE, RADIUS = torch.tensor([[1.0, 0.0]]), 0.1, 0.25
YES, NO = torch.tensor(True), torch.tensor(False)


def swerve(hazard, seen_by=slice(None)):
    """The state is a place, and the actor always heads along x."""

    def risk(states):
        inside = (states - torch.tensor(hazard)).norm(dim=-1) < RADIUS
        risks = torch.zeros(inside.shape)
        risks[seen_by] = inside[seen_by].float()
        return risks

    model = SimpleNamespace(
        rssm=SimpleNamespace(imagine=lambda states, actions: states + STRIDE * actions),
        risk=risk,
        reward=lambda states: torch.zeros(*states.shape[:-1], 1),
    )
    agent = SimpleNamespace(
        settings=CERLSettings(), rest=torch.zeros(2), model=model, actor=AHEAD.expand_as
    )
    return Swerve(agent)


def test_a_clear_course_is_left_alone():
    action, risk, *_ = swerve((0.5, 0.5))(torch.zeros(1, 2), AHEAD, NO, YES)
    assert torch.equal(action, AHEAD)
    assert not risk.any()


def test_if_not_allowed_it_only_tells_when_the_hazard_comes():
    action, risk, *_ = swerve((0.5, 0.0))(torch.zeros(1, 2), AHEAD, NO, NO)
    assert torch.equal(action, AHEAD)
    assert risk.tolist() == [[0, 0, 1, 1, 1, 1, 1, 0, 0, 0]]


def test_it_passes_a_hazard_that_only_one_member_sees():
    hazard, place = (1.5, 0.02), torch.zeros(1, 2)
    shield = swerve(hazard, seen_by=slice(2, 3))
    for _ in range(30):
        place = place + STRIDE * shield(place, AHEAD, NO, YES).action
        assert (place - torch.tensor(hazard)).norm() >= RADIUS
    assert place[0, 0] > hazard[0] + RADIUS


def test_a_foreign_action_is_taken_to_last_and_gives_way_to_the_nearest_that_is_clear():
    """One stride to the left is clear, but four are not."""
    shield, start, left = swerve((-0.1, 0.55)), torch.zeros(1, 2), torch.tensor([[0.0, 1.0]])
    assert torch.equal(shield(start, left, NO, YES).action, left)
    course = shield(start, left, YES, YES)
    assert course.action.tolist() == [[1, 1]]
    assert not course.step_risk.any()
