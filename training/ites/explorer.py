"""How ITES acts while it trains, and what it remembers (Algorithm 1)."""

import torch
from torch import Tensor

from training import frames
from training.arena import Outcome
from training.ites.agent import Percept
from training.ites.learner import Learner

# White noise averages out before the robot gets anywhere.
_RANDOM_ACTION_HOLD = 10


class Explorer:
    """One episode in each environment. With `random`, it takes the warm start's actions."""

    def __init__(self, learner: Learner, observation: dict[str, Tensor], *, random: bool) -> None:
        self._learner, self._agent, self._random = learner, learner.agent, random
        self._now = self._agent.perceive(observation)
        count = len(self._now.pose)
        self._action = 2 * torch.rand(count, self._agent.low.actions) - 1
        self._trail: list[tuple[Tensor, Tensor, Tensor]] = []

        # The high-level transition that each environment is in the middle of.
        self._start = self._now
        self._high_action = torch.zeros(count, 2)
        self._subgoal = torch.zeros(count, 2)
        self._reward = torch.zeros(count, 1)
        self._decisions = torch.zeros(count, 1)

    @torch.no_grad()
    def act(self) -> Tensor:
        """The next actions, in the robot's units."""
        if self._random:
            redraw = torch.rand(len(self._action), 1) < 1 / _RANDOM_ACTION_HOLD
            self._action = torch.where(redraw, 2 * torch.rand_like(self._action) - 1, self._action)
        else:
            now = self._now
            scene = self._agent.cost_model.read(now.ranges)
            self._replan(scene)
            subgoal = frames.to_local(now.pose, self._subgoal)
            state = self._agent.low_state(scene, now.body, torch.zeros_like(now.pose), subgoal)
            self._action = self._learner.low.explore(state)
        return self._action * self._agent.saturation

    def record(self, outcome: Outcome) -> None:
        before, self._now = self._now, self._agent.perceive(outcome.observation)
        self._trail.append((self._now.pose, self._now.ranges, outcome.unsafe))
        subgoal = frames.to_local(before.pose, self._subgoal)
        self._learner.steps.add(**_ends(before, self._now), action=self._action, subgoal=subgoal)
        if self._random:
            return

        settings = self._agent.settings
        self._reward += (outcome.reward - settings.safety.cost_penalty * outcome.cost)[:, None]
        self._decisions += 1
        # As in serving, a new goal cuts the subgoal short.
        new_goal = (self._now.goal != before.goal).any(dim=-1)
        over = new_goal | (self._decisions[:, 0] >= settings.subgoal_period)
        segments = _ends(self._start, self._now) | {
            "action": self._high_action,
            "reward": self._reward,
            "decisions": self._decisions,
        }
        self._learner.segments.add(**{name: rows[over] for name, rows in segments.items()})
        self._reward[over] = self._decisions[over] = 0

    def finish(self) -> None:
        """Hand the episodes to the models that learn from whole trajectories."""
        columns = [torch.stack(column, dim=1) for column in zip(*self._trail, strict=True)]
        for poses, ranges, unsafe in zip(*columns, strict=True):
            self._learner.cost_model.add_episode(poses, ranges, unsafe)
            self._learner.adjacency.add_episode(poses[:, :2])

    def _replan(self, scene: Tensor) -> None:
        agent, now, due = self._agent, self._now, self._decisions == 0
        goal = frames.to_local(now.pose, now.goal)
        action = self._learner.high.explore(agent.high_state(scene, now.body, goal))
        subgoal = frames.to_world(now.pose, agent.subgoal(action, goal))
        self._high_action = torch.where(due, action, self._high_action)
        self._subgoal = torch.where(due, subgoal, self._subgoal)
        self._start = Percept(
            *(torch.where(due, new, old) for new, old in zip(now, self._start, strict=True))
        )


def _ends(first: Percept, last: Percept) -> dict[str, Tensor]:
    return first._asdict() | {f"next_{name}": value for name, value in last._asdict().items()}
