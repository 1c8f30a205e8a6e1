"""A small CERL agent with a camera, through export and the real runtime."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from bridge import Client, RequestError
from bridge.launch import launch
from bridge.remote import Remote
from models_export.onnx.policy_file import Draft
from runtime.answers import judge
from runtime.signature import Outputs
from sim.evaluation.drive import connect, drive
from sim.plant import Plant
from sim.tasks import POINT_GOAL
from training.algorithms.cerl.agent import Agent
from training.algorithms.cerl.serving import servable
from training.algorithms.cerl.settings import CERLSettings, ModelSettings
from training.algorithms.cerl.video_prediction import predict_video
from training.export.verification import rehearse
from training.report import plots

SETTINGS = CERLSettings(
    observe="pixels",
    model=ModelSettings(deter_size=8, stoch_size=4, width=16, head_width=8, channels=2),
)
SHORT = replace(POINT_GOAL, episode_steps=120)
TASK = SETTINGS.adapt(SHORT)


@pytest.fixture(scope="module")
def agent():
    """Untrained, but lively: its actions and its risk depend on what it has seen."""
    torch.manual_seed(0)
    agent = Agent(TASK, SETTINGS).requires_grad_(False)
    list(agent.actor.net.parameters())[-2].mul_(1000)
    list(agent.model.codec.decoder.parameters())[-1].fill_(-0.15)  # It expects dark grey.
    list(agent.model.cost.parameters())[-1].fill_(-8.0)
    return agent


@pytest.fixture(scope="module")
def draft(agent):
    ready = servable(TASK, agent)
    draft = Draft(ready.graph, replace(ready.metadata, name="cerl-point-goal"))
    assert draft.verify(rehearse(draft, TASK, seed=0)) > 2 * TASK.episode_decisions
    return draft


@pytest.fixture(scope="module")
def endpoint(draft, tmp_path_factory):
    draft.write(path := tmp_path_factory.mktemp("cerl") / "cerl.onnx", draft.metadata)
    with launch(path) as server:
        yield server.endpoint


@pytest.fixture(scope="module")
def episode(endpoint):
    plant = Plant(SHORT)
    with connect(Remote(endpoint), plant) as client:
        return drive(client, plant, seed=1)


def test_the_simulator_takes_on_the_policys_camera_and_period(episode):
    assert len(episode.moments) == 120 // SETTINGS.action_repeat
    assert not any(moment.step.fallback for moment in episode.moments)
    assert {moment.step.subgoal for moment in episode.moments} == {None}


def test_the_served_episode_is_torchs_though_each_keeps_its_own_state(draft, episode):
    state = applied = None
    for moment in episode.moments:
        feed = draft.feed({"image": moment.observation["image"]}, state=state, applied=applied)
        tensors = draft.module({name: torch.tensor(value) for name, value in feed.items()})
        outputs = Outputs(*(tensor.numpy() for tensor in tensors))
        np.testing.assert_allclose(moment.step.action, outputs.action, atol=1e-4)
        np.testing.assert_allclose(moment.step.stop_plan, outputs.stop_plan, atol=1e-4)
        state, applied = outputs.next_state, outputs.action


def test_each_client_has_a_memory_of_its_own_that_checks_leave_alone(endpoint, episode):
    first, second, *_ = (moment.observation for moment in episode.moments)
    with Client(endpoint, deadline=10) as one, Client(endpoint, deadline=10) as other:
        one.act(first)
        assert len(one.check(second, actions=np.zeros((5, 2))).step_risk) == 5
        fresh, remembered = other.act(second).action, one.act(second).action
        with pytest.raises(RequestError, match="no check_subgoal"):
            one.check(second, subgoal=[0, 0])
    np.testing.assert_array_equal(remembered, episode.moments[1].step.action)
    assert np.abs(fresh - remembered).max() > 1e-3


def test_a_check_is_the_same_before_and_after_acting_on_its_reading(endpoint, episode):
    with Client(endpoint, deadline=10) as client:
        for moment in episode.moments[:5]:
            before = client.check(moment.observation, actions=np.ones((5, 2)))
            client.act(moment.observation)
            after = client.check(moment.observation, actions=np.ones((5, 2)))
            np.testing.assert_array_equal(before.step_risk, after.step_risk)


def test_nothing_is_safe_until_the_filter_has_settled(episode):
    verdicts = [moment.step.verdict for moment in episode.moments[:3]]
    assert verdicts == ["unknown", "unknown", "safe"]


@pytest.mark.parametrize(("risk", "verdict"), [(0.002, "safe"), (0.02, "unknown"), (0.9, "unsafe")])
def test_a_small_risk_is_not_safe_and_one_that_no_plan_lessens_is_left(
    draft, episode, risk, verdict
):
    graph, state = deepcopy(draft.module), None
    graph.hazards.cost.start_at(math.log(risk / (1 - risk)))
    for moment in episode.moments[:4]:
        feed = draft.feed({"image": moment.observation["image"]}, state=state)
        tensors = graph({name: torch.tensor(value) for name, value in feed.items()})
        outputs = Outputs(*(tensor.numpy() for tensor in tensors))
        state = outputs.next_state
    assert judge(outputs, draft.metadata)[0] == verdict
    assert not outputs.intervened


def test_pictures_that_it_cannot_explain_make_it_brake_blind_and_then_rest(endpoint, episode):
    glare = {"image": np.full((64, 64, 3), 255, np.uint8)}
    with Client(endpoint, deadline=10) as client:
        assert not client.act(glare).action.any()
        for moment in episode.moments[:3]:
            client.act(moment.observation)
        plan = client.act(episode.moments[3].observation).stop_plan.tolist()
        steps = [client.act(glare) for _ in range(len(plan) + 1)]
        recovered = [client.act(moment.observation).verdict for moment in episode.moments[:3]]
    assert recovered == ["unknown", "unknown", "safe"]
    assert {(step.verdict, step.intervened) for step in steps} == {("unknown", True)}
    np.testing.assert_allclose([step.action for step in steps], [*plan, [0, 0]], atol=1e-6)


def test_the_film_shows_real_frames_beside_imagined_ones(agent):
    real, imagined, seconds = predict_video(TASK, agent)
    assert real.shape == imagined.shape == (3, len(seconds), 64, 64, 3)
    assert (real[:, :, 0, 0] < 0.1).all()  # The sky is black.
    assert plots.video(real, imagined, seconds).startswith(b"\x89PNG")


def test_it_filters_another_controllers_action_unless_it_cannot_see(endpoint, episode):
    action, glare = [0.6, -0.3], {"image": np.full((64, 64, 3), 255, np.uint8)}
    with Client(endpoint, deadline=10) as client:
        steps = [client.filter(moment.observation, action) for moment in episode.moments[:3]]
        assert [step.action.tolist() for step in steps] == [action] * 3
        assert steps[-1].verdict == "safe"
        assert client.filter(glare, action).intervened
