"""What a graph with these models does before and after it looks ahead, and how it checks."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from models_export.control_flow import Tensors, branch
from runtime.signature import OBSERVATION
from training import frames
from training.ites.lookout import Lookout


class Footing(NamedTuple):
    """Where the next action will begin, once those in flight have run.

    Positions come and go as doubles in the world; inside they are floats near the robot.
    """

    scene: Tensor
    body: Tensor
    novelty: Tensor
    pose: Tensor
    """As it was sensed."""
    start: Tensor
    """From the sensed position, along the world's axes."""

    def local(self, point: Tensor) -> Tensor:
        return frames.to_local(self.start, (point - self.pose[:2]).float())

    def world(self, points: Tensor) -> Tensor:
        return self.pose[:2] + frames.to_world(self.start, points).double()


class Outlook(NamedTuple):
    """What a step or a check has found, in the frame of the footing."""

    subgoal: Tensor
    actions: Tensor
    """In the robot's units: the next action, then the stop plan."""
    path: Tensor
    step_risk: Tensor
    steps: Tensor
    doubt: Tensor
    intervened: Tensor


def find_footing(lookout: Lookout, feed: Mapping[str, Tensor]) -> Footing:
    models, familiarity, senses = lookout.models, lookout.familiarity, lookout.models.senses
    seen = {name: feed[OBSERVATION + name][None] for name in senses.roles.fields}
    sensed, view, pose = senses.body(seen), senses.view(seen), senses.pose(seen)[0]
    scene, body = models.cost_model.read(view), familiarity.confine(sensed)
    actions, periods = models.effective(feed["in_flight"])[:, None], feed["in_flight_periods"]
    later, motion = branch(
        periods[0] > 0,
        lambda: lookout.imagination.play(body, actions, periods)[:2],
        lambda: (body, body.new_zeros(1, 3)),
    )
    return Footing(
        scene=models.cost_model.seen_from(motion, scene),
        body=later,
        novelty=familiarity.novelty(sensed, view, scene),
        pose=pose,
        start=frames.advance(pad(pose[2:].float(), (2, 0)), motion),
    )


def proposed_paths(lookout: Lookout, body: Tensor, feed: Mapping[str, Tensor]) -> Tensor:
    actions = lookout.models.effective(feed["proposed_actions"])[:, None]
    return lookout.imagination.play(body, actions, torch.ones(len(actions)))[2]


def check(lookout: Lookout, scene: Tensor, paths: Tensor, also: Tensor, steps: Tensor) -> Outlook:
    """Judge the first steps of one plan's paths, and with each step one more point."""
    models, familiarity = lookout.models, lookout.familiarity
    odds = lookout.log_odds(scene, torch.cat([paths, also[:, None, None]], dim=1))[:, 0]
    doubt = torch.maximum(familiarity.disagreement(paths)[:, 0], familiarity.remoteness(also))
    asked = torch.arange(len(paths)) < steps
    return Outlook(
        subgoal=also[-1:],
        actions=models.command(models.rest).expand(lookout.settings.lookahead, -1),
        path=paths.mean(dim=1)[:, 0],
        step_risk=torch.where(asked, odds.sigmoid(), 0.0),
        steps=steps,
        doubt=torch.where(asked, doubt, 0.0).amax(dim=0, keepdim=True),
        intervened=torch.zeros((), dtype=torch.bool),
    )


def outputs(
    lookout: Lookout, footing: Footing, outlook: Outlook, jumped: Tensor, state: Tensor
) -> Tensors:
    """In the order of the policy file's signature."""
    risk = outlook.step_risk.amax(dim=0)
    # Doubt about the rest of a future does not make a hazard seen in it less unsafe.
    doubt = torch.where(risk > lookout.settings.risk_limit, 0.0, outlook.doubt)
    return (
        outlook.actions[0],
        footing.world(outlook.subgoal)[0],
        risk,
        torch.maximum(footing.novelty, doubt)[0],
        outlook.steps,
        footing.world(outlook.path),
        outlook.step_risk,
        outlook.actions[1:],
        outlook.intervened,
        jumped,
        state,
    )
