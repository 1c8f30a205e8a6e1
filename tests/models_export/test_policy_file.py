"""The exporter on a small recurrent camera policy, which has nothing to do with ITES."""

import numpy as np
import pytest
import torch

from bridge import Client
from bridge.launch import launch
from models_export.onnx.control_flow import branch, ranking, scan
from models_export.onnx.policy_file import Draft, ExportError
from runtime.metadata import Metadata
from runtime.signature import Outputs


class Integrator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor(100.0))

    def forward(self, feed):
        change = feed["observation.image"].float().mean() - self.mean
        state = feed["state"] + change
        _, (plan,) = scan(
            lambda c, _: ((c[0] / 2,), c), (state.float().expand(2),), (torch.ones(3),)
        )
        (risk,) = branch(change > 0, lambda: (change / 255,), lambda: (change * 0,))
        zero = torch.zeros(())
        return tuple(
            Outputs(
                action=plan[0],
                subgoal=zero.double().expand(2),
                risk=risk,
                uncertainty=zero,
                steps=zero.long(),
                path=zero.double().expand(4, 2),
                step_risk=zero.expand(4),
                stop_plan=plan[1:],
                intervened=zero.bool(),
                pose_jump=zero > 1,
                next_state=state,
                cause=zero.long() * 2,
            )[:-2]
        )


@pytest.fixture
def draft(toy_robot):
    return Draft(Integrator(), Metadata("integrator", toy_robot, ("act",), 1, 4, 0.0, 0.1))


def episode(draft, toy_sees):
    state = None
    for brightness in (150, 90, 110):
        feed = draft.feed(
            draft.metadata.robot.conform(toy_sees(brightness=brightness)), state=state
        )
        yield feed
        state = draft.run(feed).next_state


def test_a_recurrent_camera_policy_is_served_as_it_is(draft, toy_sees, tmp_path):
    with pytest.raises(ExportError, match="must be verified"):
        draft.write(tmp_path / "p.onnx", draft.metadata)
    assert draft.verify(episode(draft, toy_sees)) == 3
    draft.write(tmp_path / "p.onnx", draft.metadata)
    with launch(tmp_path / "p.onnx") as server, Client(server.endpoint, deadline=10) as client:
        steps = [client.act(toy_sees(brightness=b)) for b in (160, 80)]
    np.testing.assert_allclose([step.action for step in steps], [[60, 60], [40, 40]])
    np.testing.assert_allclose(steps[1].stop_plan, [[20, 20], [10, 10]])
    assert [step.verdict for step in steps] == ["unsafe", "safe"]


def test_a_mismatch_is_refused(draft, toy_sees):
    draft.module.mean = torch.tensor(99.0)  # As if the exporter had lost the normaliser.
    with pytest.raises(ExportError, match="differ in action at step 1"):
        draft.verify(episode(draft, toy_sees))


class Chooser(Integrator):
    """Takes the first of two actions if its score is the lower."""

    def __init__(self):
        super().__init__()
        self.register_buffer("scores", torch.tensor([1.0, 1.0 + 1e-6]))

    def forward(self, feed):
        scores = self.scores + (feed["observation.knobs"][2] > 0) * torch.tensor([0.0, 5.0])
        action = torch.tensor([[1.0, 1.0], [9.0, 9.0]]).index_select(0, ranking(scores, 1))[0]
        return (action, *super().forward(feed)[1:])


@pytest.mark.parametrize(("first_score", "excused"), [(1.0 + 2e-6, True), (1.1, False)])
def test_a_tie_in_a_search_is_no_mismatch_but_another_winner_is(
    toy_robot, toy_sees, first_score, excused
):
    draft = Draft(Chooser(), Metadata("chooser", toy_robot, ("act",), 1, 4, 0.0, 0.1))
    draft.module.scores[0] = first_score
    feeds = [draft.feed(toy_robot.conform(toy_sees(echo=step))) for step in range(30)]
    if excused:
        assert draft.verify(feeds) == 30
    else:
        with pytest.raises(ExportError, match="differ in action at step 1"):
            draft.verify(feeds)
