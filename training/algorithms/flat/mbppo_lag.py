"""MBPPO-Lag (Jayant and Bhatnagar, 2022): PPO-Lag that learns only in ITES's models.

Its authors give their model the hazards' places and the task's reward. Ours learns both.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from bridge.errors import ForestallError
from models_export.safety import frames
from sim.task import Task
from training.algorithms.flat.agent import FlatAgent, join
from training.algorithms.flat.ppo_lag import Explorer, PPOLagLearner
from training.algorithms.flat.settings import MBPPOLagSettings
from training.models.planar import PlanarModels
from training.models.planar_learner import PlanarLearner
from training.nn.networks import Optimizer, Standardizer, mlp
from training.rl.ppo import Step
from training.rl.replay import Batch, Replay
from training.rl.vec_env import Outcome

_STARTS = 100_000
_REWARD_BATCH, _REWARD_LR, _REWARD_PRETRAINING = 512, 5e-3, 500


class FeelingAgent(FlatAgent):
    """It senses hazards through the cost model, since a scan cannot be imagined."""

    feelers: Tensor
    settings: MBPPOLagSettings

    def __init__(self, task: Task, settings: MBPPOLagSettings) -> None:
        if not task.roles.scan:
            raise ForestallError(f"mbppo-lag needs a scan, which the task {task.name} lacks")
        super().__init__(task, settings, seen=len(feelers := frames.rings(settings.feelers)))
        self.models = PlanarModels(task, settings.world_model, settings.cost_model, 1.0)
        self.parser = self.models.parser
        self.register_buffer("feelers", feelers, False)

    def surroundings(self, view: Tensor) -> Tensor:
        return self.feel(self.models.cost_model.read(view), torch.zeros_like(view[:, :3]))

    def feel(self, scene: Tensor, pose: Tensor) -> Tensor:
        """Return the (N, feelers) squashed clearances round (N, 3) poses in a scene."""
        points = frames.to_world(pose[:, None], self.feelers)
        return (self.models.cost_model.clearance(scene, points) / self.settings.feelers[0]).tanh()


class RewardModel(nn.Module):
    """From the distances to the goal before and after a decision, to what the decision earned."""

    def __init__(self) -> None:
        super().__init__()
        self.scale, self.net = Standardizer(2), mlp([2, 32, 32, 3], nn.SiLU)
        self.optimizer = Optimizer(self.net.parameters(), _REWARD_LR)

    @staticmethod
    def features(goal: Tensor, motion: Tensor) -> Tensor:
        """Both are in the robot's frame before the decision."""
        left = frames.length(goal - motion[:, :2])
        return torch.cat([(left + 0.01).log(), frames.length(goal) - left], dim=1)

    def forward(self, goal: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        """Draw (N, 1) rewards, and (N, 1) flags that a new goal follows."""
        log_odds, usual, arriving = self.net(self.scale(self.features(goal, motion))).split(1, 1)
        arrived = torch.rand_like(log_odds) < log_odds.sigmoid()
        return torch.where(arrived, arriving, usual * self.scale.std[1]), arrived

    def update(self, steps: Batch) -> Tensor:
        features, arrived = self.features(steps["goal"], steps["motion"]), steps["arrived"]
        log_odds, usual, arriving = self.net(self.scale(features)).split(1, dim=1)
        # The usual reward is in units of the usual progress, or a bonus would drown its error.
        found = torch.where(arrived > 0, arriving, usual)
        real = steps["reward"] / torch.where(arrived > 0, 1.0, self.scale.std[1])
        return self.optimizer.minimize(
            mse_loss(found, real) + binary_cross_entropy_with_logits(log_odds, arrived)
        )


class MBPPOLagLearner(PPOLagLearner):
    agent: FeelingAgent
    settings: MBPPOLagSettings

    def __init__(self, task: Task, agent: FeelingAgent) -> None:
        super().__init__(task, agent)
        settings, parser, self._repeat = agent.settings, agent.parser, task.action_repeat
        self.models = PlanarLearner(
            agent.models, task.solid, settings.world_model, settings.cost_model
        )
        self.reward = RewardModel()
        sizes = {"body": parser.body_size, "view": parser.view_size, "goal": 2, "motion": 3}
        self.steps = Replay(_STARTS, sizes | {"reward": 1, "arrived": 1})

    def collector(self, observation: dict[str, Tensor], *, random: bool) -> "ModelCollector":  # type: ignore[override]
        return ModelCollector(self, observation, random)

    def pretrain(self) -> None:
        steps, agent = self.steps.everything(), self.agent
        self.models.fit(pretrain=True)
        self.reward.scale.fit(self.reward.features(steps["goal"], steps["motion"]))
        for _ in range(_REWARD_PRETRAINING):
            self._update_reward()
        with torch.no_grad():
            agent.scale.fit(join(steps["body"], steps["goal"], agent.surroundings(steps["view"])))

    def updates(self) -> Iterator[tuple[float, Callable[[], None]]]:
        settings = self.settings
        yield settings.cost_model.updates_per_decision, self.models.update
        yield settings.cost_model.updates_per_decision, self._update_reward
        yield (
            settings.updates_per_decision,
            lambda: self.note("policy", self.ppo.update(self.imagine())),
        )

    def end_round(self, before: int, after: int, episode_cost: float | None) -> None:
        """The multiplier follows the real episodes, since short rollouts underrate their cost."""
        super().end_round(before, after, episode_cost)
        self.losses["motion_error"] = self.models.fit(pretrain=False)

    @torch.no_grad()
    def imagine(self) -> list[Step]:
        """Roll the policy out from states of the replay, among the hazards that each one saw."""
        agent, models, count = self.agent, self.agent.models, self.settings.starts
        starts, rollouts = self.steps.sample(count), []
        body, goal, scene = starts["body"], starts["goal"], models.cost_model.read(starts["view"])
        pose, always = torch.zeros(count, 3), torch.ones(count, dtype=torch.bool)
        state = agent.scale(join(body, goal, agent.feel(scene, pose)))
        for _ in range(self.settings.policy.rollout):
            draw = self.ppo.policy(state).sample()
            body, motion = models.world_model(body, 0 * pose, draw.tanh())
            (reward, arrived), pose = self.reward(goal, motion), frames.advance(pose, motion)
            goal = torch.where(
                arrived, self.steps.sample(count)["goal"], frames.to_local(motion, goal)
            )
            cost = self._repeat * models.cost_model.logit(scene, pose[:, None, :2]).sigmoid()
            before, state = state, agent.scale(join(body, goal, agent.feel(scene, pose)))
            rollouts.append(Step(before, draw, torch.cat([reward, cost], 1), state, always, always))
        return rollouts

    def _update_reward(self) -> None:
        self.losses["reward_model"] = self.reward.update(self.steps.sample(_REWARD_BATCH))


class ModelCollector(Explorer):
    learner: MBPPOLagLearner

    def __init__(
        self, learner: MBPPOLagLearner, observation: dict[str, Tensor], random: bool
    ) -> None:
        super().__init__(learner, observation, random)
        self._start = observation
        self._trail: list[tuple[Tensor, Outcome]] = []

    def record(self, outcome: Outcome) -> None:
        before, now = (self.agent.parser(one) for one in (self.observation, outcome.observation))
        self.observation = outcome.observation
        self._trail.append((self.action, outcome))
        self.learner.steps.add(
            outcome.live,
            body=before.body,
            view=before.view,
            goal=frames.to_local(before.pose, before.goal),
            motion=frames.motion_between(before.pose, now.pose),
            reward=outcome.reward[:, None],
            arrived=(now.goal != before.goal).any(dim=1, keepdim=True).float(),
        )

    def finish(self) -> None:
        self.learner.models.add_round(self._start, self._trail)
