"""How ITES acts while it trains, and what it remembers (Algorithm 1)."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from models_export.safety import frames
from training.algorithms.ites.exploration import ExplorationShield
from training.algorithms.ites.hindsight import Practice
from training.rl.episodes import hold_random_actions
from training.rl.vec_env import Outcome

if TYPE_CHECKING:
    from training.algorithms.ites.learner import ITESLearner


class ITESCollector:
    """Collects one episode per environment, with the warm start's actions if `random`."""

    def __init__(
        self, learner: "ITESLearner", observation: dict[str, Tensor], random: bool
    ) -> None:
        self._learner, self._agent, self._random = learner, learner.agent, random
        count = len(self._agent.parser.pose(observation))
        self._practice = None
        if learner.goal_reward and learner.settings.practice and not random:
            places = learner.adjacency.visited()
            self._practice = Practice(
                places, int(learner.settings.practice * count), learner.goal_reward
            )
        self._look(observation)
        self._action = 2 * torch.rand(count, self._agent.low.actions) - 1
        self._trail: list[tuple[Tensor, ...]] = []
        self._guard = ExplorationShield(self._agent, count) if learner.guarded else None
        self._new_goal = torch.zeros(count, dtype=torch.bool)
        """Whether each robot's goal has changed since the exploration shield last checked."""
        # The high-level transition that each environment is in the middle of.
        self._segment = self._new_segment()

    @torch.no_grad()
    def act(self) -> Tensor:
        agent, now = self._agent, self._now
        if self._random:
            self._action = hold_random_actions(self._action, agent.settings.random_hold)
            return agent.denormalize_action(self._action)
        if self._guard and len(self._trail) % agent.settings.guard.period == 0:
            rows, better = self._guard.correct(
                self._scene, now.body, self._subgoal(), self._new_goal
            )
            # The segment keeps its action: to the high level the shield is part of the world.
            self._segment["subgoal"][rows] = frames.to_world(now.pose[rows], better)
            self._segment["intervened"][rows] = 1
            self._new_goal.zero_()
        state = agent.low_state(now.body, self._clearances, self._subgoal())
        self._action = self._learner.low.policy.explore(state)
        return agent.denormalize_action(self._action)

    def record(self, outcome: Outcome) -> None:
        before, scene, clearances, subgoal = (
            self._now,
            self._scene,
            self._clearances,
            self._subgoal(),
        )
        self._look(outcome.observation)
        now = self._now
        self._trail.append((now.pose, now.view, outcome.unsafe, outcome.live))
        # A robot that has fallen stays down, and has nothing more to teach.
        standing = self._agent.parser.upright(before.body) & outcome.live
        step = {"body": before.body, "view": before.view, "scene": scene, "subgoal": subgoal}
        step |= {"action": self._action, "next_body": now.body}
        step |= {"clearances": clearances, "next_clearances": self._clearances}
        step["motion"] = frames.motion_between(before.pose, now.pose)
        self._learner.steps.add(standing & ~(self._learner.solid & (outcome.cost > 0)), **step)
        if not self._random:
            self._extend_segment(outcome, (now.goal != before.goal).any(dim=-1), standing)

    def finish(self) -> None:
        """Hand the episodes to the models that learn from whole trajectories."""
        *columns, live = (torch.stack(column, dim=1) for column in zip(*self._trail, strict=True))
        self._learner.add_episodes([[rows[i, on] for rows in columns] for i, on in enumerate(live)])

    @torch.no_grad()
    def _look(self, observation: dict[str, Tensor]) -> None:
        self._now = self._agent.parser(observation)
        if self._practice:
            self._now = self._now._replace(goal=self._practice.goals(self._now.goal))
        self._scene = self._agent.cost_model.read(self._now.view)
        self._clearances = self._agent.clearances(self._scene, torch.zeros_like(self._now.pose))

    def _subgoal(self) -> Tensor:
        """Return the subgoals (N, 2), which are fixed in the world, in the robots' frames."""
        return frames.to_local(self._now.pose, self._segment["subgoal"])

    @torch.no_grad()
    def _new_segment(self) -> dict[str, Tensor]:
        agent, now = self._agent, self._now
        goal = frames.to_local(now.pose, now.goal)
        state = agent.high_state(self._scene, now.body, goal)
        action = self._learner.high.policy.explore(state)
        totals = ("reward", "cost", "intervened", "decisions")
        return {
            "state": state,
            "scene": self._scene,
            "pose": now.pose,
            "goal": goal,
            "action": action,
            "subgoal": frames.to_world(now.pose, agent.subgoal(action, self._scene, goal)),
            **{name: torch.zeros(len(state), 1) for name in totals},
        }

    def _extend_segment(self, outcome: Outcome, new_goal: Tensor, standing: Tensor) -> None:
        segment = self._segment
        reward = outcome.reward
        if self._practice:
            reward = self._practice.rewards(self._now.pose[:, :2], reward)
        segment["reward"] += reward[:, None]
        segment["cost"] += outcome.cost[:, None]
        segment["decisions"] += 1
        self._new_goal |= new_goal
        # As in serving, a new goal cuts the subgoal short.
        over = new_goal | (segment["decisions"][:, 0] >= self._agent.settings.subgoal_period)
        over |= outcome.over & outcome.live
        if not over.any():
            return
        fresh = self._new_segment()
        whole = segment | {"next_state": fresh["state"], "next_place": fresh["pose"][:, :2]}
        whole["alive"] = (~outcome.terminal)[:, None].float()
        self._learner.segments.add(over & standing, **whole)
        self._segment = {
            name: torch.where(over[:, None], fresh[name], rows) for name, rows in segment.items()
        }
