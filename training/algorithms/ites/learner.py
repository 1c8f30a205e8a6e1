"""How ITES's networks learn from experience."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from models_export.safety import frames
from sim.task import Task
from training.algorithms.ites.adjacency import Adjacency
from training.algorithms.ites.agent import Agent
from training.algorithms.ites.collector import ITESCollector
from training.algorithms.ites.driver import ITESDriver
from training.algorithms.ites.hindsight import other_goals, other_subgoals
from training.algorithms.ites.losses import imagination_loss, subgoal_loss
from training.models.cost_model import CostModelLearner
from training.models.world_model import Fit, WorldModelLearner
from training.rl.actor_critic import ActorCritic
from training.rl.critics import Transitions
from training.rl.learner import Learner
from training.rl.replay import Batch, Replay


class ITESLearner(Learner):
    agent: Agent
    guarded: Tensor

    def __init__(self, task: Task, agent: Agent) -> None:
        super().__init__(agent)
        self.settings = settings = agent.settings
        self.goal_reward, self.solid = task.goal_reward, task.solid
        self.low = ActorCritic(agent.low, settings.low)
        self.high = ActorCritic(agent.high, settings.high, settings.lagrangian)
        self.adjacency = Adjacency(settings.adjacency)
        self.world_model = WorldModelLearner(agent.world_model, settings.world_model)
        self.cost_model = CostModelLearner(agent.cost_model, settings.cost_model)
        self.register_buffer("guarded", torch.tensor(False))
        self._cost_error: Tensor | None = None

        # Each row stores its scene and clearances: recomputing them costs more than an update.
        body, scene, high = agent.parser.body_size, agent.cost_model.scene_size, agent.high.inputs
        clearances = len(agent.low_feelers)
        self.steps = Replay(
            settings.low.replay_size,
            {"body": body, "view": agent.parser.view_size, "scene": scene, "subgoal": 2}
            | {"action": agent.low.actions, "motion": 3, "next_body": body}
            | {"clearances": clearances, "next_clearances": clearances},
        )
        self.segments = Replay(
            settings.high.replay_size,
            {"state": high, "scene": scene, "pose": 3, "goal": 2, "action": 2, "reward": 1}
            | {"cost": 1, "intervened": 1, "decisions": 1, "next_state": high, "next_place": 2}
            | {"alive": 1},
        )

    def collector(self, observation: dict[str, Tensor], *, random: bool) -> ITESCollector:
        return ITESCollector(self, observation, random)

    def driver(self, robots: int) -> ITESDriver:
        return ITESDriver(self.agent, robots)

    def add_episodes(self, episodes: list[list[Tensor]]) -> None:
        """Store episodes of (poses, views, unsafe flags), and test the cost model on them."""
        pairs = self.cost_model.pairs
        known = pairs.added
        for episode in episodes:
            self.cost_model.add_episode(*episode)
            self.adjacency.add_episode(episode[0][:, :2])
        fresh = pairs.since(known)
        self._cost_error = self.cost_model.error(fresh) if pairs.added > known else None

    def pretrain(self) -> None:
        steps = self.steps.everything()
        self.agent.body_scale.fit(steps["body"])
        self._fit_world_model(pretrain=True)
        self.cost_model.pretrain()
        for start in range(0, len(self.steps), 1024):
            self._read_again({name: rows[start : start + 1024] for name, rows in steps.items()})
        self.losses["adjacency"] = self.adjacency.fit()

    def updates(self) -> Iterator[tuple[float, Callable[[], None]]]:
        settings = self.settings
        for part, replay, update in (
            (settings.cost_model, self.cost_model.pairs, self._update_cost),
            (settings.high, self.segments, self.update_high),
            (settings.low, self.steps, self.update_low),
        ):
            if len(replay):
                yield part.updates_per_decision, update

    def end_round(self, before: int, after: int, episode_cost: float | None) -> None:
        guard = self.settings.guard
        fit = self._fit_world_model(pretrain=False)
        self.losses |= {"world_model": fit.error, "motion_error": fit.motion_error}
        self.high.end_round(episode_cost)
        period = self.settings.adjacency.fit_every
        if after // period > before // period:
            self.losses["adjacency"] = self.adjacency.fit()
        if guard.active and self._cost_error is not None:
            self.losses["cost_model_error"] = self._cost_error
            self.guarded |= max(self._cost_error, fit.motion_error) <= guard.model_error

    def update_high(self) -> None:
        """Update the high level on Eq. 9: -Q + adjacency penalty + subgoal safety loss."""
        agent, settings, safety = self.agent, self.settings, self.settings.safety
        batch = self.segments.sample(settings.high.batch_size)
        if self.goal_reward and settings.hindsight:
            batch = other_goals(agent, batch, self.goal_reward)

        def penalty(action: Tensor) -> Tensor:
            subgoal = agent.subgoal(action, batch["scene"], batch["goal"])
            pose = batch["pose"]
            reach = self.adjacency.penalty(pose[:, :2], frames.to_world(pose, subgoal))
            danger = subgoal_loss(agent, batch["scene"], subgoal)
            self.note("high", {"adjacency_penalty": reach, "subgoal_safety": danger})
            return settings.adjacency.weight * reach + safety.subgoal_weight * danger

        fines = safety.cost_penalty * batch["cost"] + settings.guard.penalty * batch["intervened"]
        columns = {name: batch[name] for name in Transitions._fields if name in batch}
        transitions = Transitions(**columns | {"reward": batch["reward"] - fines})
        self.note("high", self.high.update(transitions, penalty))

    def update_low(self) -> None:
        """Update the low level on Eq. 11: -Q + imagination loss."""
        agent, settings, safety = self.agent, self.settings, self.settings.safety
        batch = self.steps.sample(settings.low.batch_size)
        with torch.no_grad():
            subgoal = other_subgoals(agent) if settings.relabel else batch["subgoal"]
            motion = batch["motion"]
            state = agent.low_state(batch["body"], batch["clearances"], subgoal)
            remaining = frames.to_local(motion, subgoal)
            next_state = agent.low_state(batch["next_body"], batch["next_clearances"], remaining)
            alive = agent.parser.upright(batch["next_body"])[:, None].float()
            # Progress has the same optimum as the paper's negative distance, and smaller values.
            progress = frames.length(subgoal) - frames.length(remaining)
            # Falls are too rare to learn from, so coming near one is fined too.
            tilt = agent.parser.tilt(batch["next_body"])[:, None].clamp(max=1.0)
            reward = progress - settings.fall_penalty * tilt.square()

        def penalty(action: Tensor) -> Tensor | float:
            period = safety.imagination_period
            if not safety.imagination_weight or self.low.updates % (
                period * settings.low.actor_delay
            ):
                return 0.0
            steps = 1 + int(torch.randint(safety.imagination_steps, ()))
            # On the subgoals that were really given, since those are where the robot will go.
            some = (
                batch[name][: safety.imagination_batch] for name in ("scene", "body", "subgoal")
            )
            danger = imagination_loss(agent, steps, *some)
            self.note("low", {"imagination": danger})
            return period * safety.imagination_weight * danger

        transitions = Transitions(state, batch["action"], reward, next_state, alive=alive)
        self.note("low", self.low.update(transitions, penalty))

    @torch.no_grad()
    def _read_again(self, steps: Batch) -> None:
        """Recompute the warm start's scenes and clearances with the pretrained cost model."""
        agent, motion = self.agent, steps["motion"]
        scene = steps["scene"].copy_(agent.cost_model.read(steps["view"]))
        steps["clearances"].copy_(agent.clearances(scene, torch.zeros_like(motion)))
        steps["next_clearances"].copy_(agent.clearances(scene, motion))

    def _fit_world_model(self, *, pretrain: bool) -> Fit:
        steps = self.steps.everything()
        touching = self.agent.parser.is_near(steps["view"])
        return self.world_model.fit(steps, pretrain=pretrain, skip=touching)

    def _update_cost(self) -> None:
        self.losses["cost_model"] = self.cost_model.update()
