"""How ITES acts while it trains, and what it remembers (Algorithm 1)."""

import torch
from torch import Tensor

from training import frames
from training.arena import Outcome
from training.ites.learner import Learner

_RANDOM_ACTION_HOLD = 10


def hold_random_actions(actions: Tensor) -> Tensor:
    """Redraw only now and then: white noise averages out before the robot gets anywhere."""
    redraw = torch.rand(len(actions), 1) < 1 / _RANDOM_ACTION_HOLD
    return torch.where(redraw, 2 * torch.rand_like(actions) - 1, actions)


class Explorer:
    """One episode in each environment. With `random`, it takes the warm start's actions."""

    def __init__(self, learner: Learner, observation: dict[str, Tensor], *, random: bool) -> None:
        self._learner, self._agent, self._random = learner, learner.agent, random
        self._look(observation)
        count = len(self._now.pose)
        self._action = 2 * torch.rand(count, self._agent.low.actions) - 1
        self._trail: list[tuple[Tensor, Tensor, Tensor]] = []
        # The high-level transition that each environment is in the middle of.
        self._segment = self._new_segment()

    @torch.no_grad()
    def act(self) -> Tensor:
        """The next actions, in the robot's units."""
        if self._random:
            self._action = hold_random_actions(self._action)
        else:
            origin = torch.zeros_like(self._now.pose)
            state = self._agent.low_state(self._scene, self._now.body, origin, self._subgoal())
            self._action = self._learner.low.explore(state)
        return self._action * self._agent.saturation

    def record(self, outcome: Outcome) -> None:
        before, scene, subgoal = self._now, self._scene, self._subgoal()
        self._look(outcome.observation)
        now = self._now
        self._trail.append((now.pose, now.ranges, outcome.unsafe))
        self._learner.steps.add(
            body=before.body,
            ranges=before.ranges,
            scene=scene,
            subgoal=subgoal,
            action=self._action,
            motion=frames.motion_between(before.pose, now.pose),
            next_body=now.body,
        )
        if not self._random:
            self._extend_segment(outcome, new_goal=(now.goal != before.goal).any(dim=-1))

    def finish(self) -> None:
        """Hand the episodes to the models that learn from whole trajectories."""
        columns = [torch.stack(column, dim=1) for column in zip(*self._trail, strict=True)]
        for poses, ranges, unsafe in zip(*columns, strict=True):
            self._learner.cost_model.add_episode(poses, ranges, unsafe)
            self._learner.adjacency.add_episode(poses[:, :2])

    @torch.no_grad()
    def _look(self, observation: dict[str, Tensor]) -> None:
        self._now = self._agent.perceive(observation)
        self._scene = self._agent.cost_model.read(self._now.ranges)

    def _subgoal(self) -> Tensor:
        """The subgoal transition: its place in the world stays put while the robot moves."""
        return frames.to_local(self._now.pose, self._segment["subgoal"])

    @torch.no_grad()
    def _new_segment(self) -> dict[str, Tensor]:
        agent, now = self._agent, self._now
        goal = frames.to_local(now.pose, now.goal)
        state = agent.high_state(self._scene, now.body, goal)
        action = self._learner.high.explore(state)
        return {
            "state": state,
            "scene": self._scene,
            "pose": now.pose,
            "goal": goal,
            "action": action,
            "subgoal": frames.to_world(now.pose, agent.subgoal(action, goal)),
            "reward": torch.zeros(len(state), 1),
            "decisions": torch.zeros(len(state), 1),
        }

    def _extend_segment(self, outcome: Outcome, new_goal: Tensor) -> None:
        settings, segment, fresh = self._agent.settings, self._segment, self._new_segment()
        segment["reward"] += (outcome.reward - settings.safety.cost_penalty * outcome.cost)[:, None]
        segment["decisions"] += 1
        # As in serving, a new goal cuts the subgoal short.
        over = new_goal | (segment["decisions"][:, 0] >= settings.subgoal_period)
        ended = {name: rows[over] for name, rows in segment.items()}
        self._learner.segments.add(**ended, next_state=fresh["state"][over])
        self._segment = {
            name: torch.where(over[:, None], fresh[name], rows) for name, rows in segment.items()
        }
