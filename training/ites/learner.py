"""How ITES's networks learn from experience."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from training import frames
from training.ites.adjacency import Adjacency
from training.ites.agent import Agent
from training.ites.cost_model import CostModelLearner
from training.ites.losses import imagination_loss, subgoal_loss
from training.ites.world_model import WorldModelLearner
from training.networks import Descent
from training.replay import Replay
from training.td3 import TD3, Transitions


class Learner(nn.Module):
    """Its `state_dict` is all that a run must save: networks, optimisers and replay."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.agent = agent
        self.settings = settings = agent.settings
        self.low = TD3(agent.low, settings.low)
        self.high = TD3(agent.high, settings.high)
        self.adjacency = Adjacency(settings.adjacency)
        self.world_model = WorldModelLearner(agent.world_model, settings.world_model)
        self.cost_model = CostModelLearner(agent.cost_model, settings.cost_model)

        # A row keeps the scene as it was read at the time: reading costs more than an update.
        body, scene, high = agent.body_size, 3 * agent.bins, agent.high.inputs
        self.steps = Replay(
            settings.low.replay_size,
            {"body": body, "ranges": agent.bins, "scene": scene, "subgoal": 2}
            | {"action": agent.low.actions, "motion": 3, "next_body": body},
        )
        self.segments = Replay(
            settings.high.replay_size,
            {"state": high, "scene": scene, "pose": 3, "goal": 2}
            | {"action": 2, "reward": 1, "decisions": 1, "next_state": high},
        )
        self.losses: dict[str, Tensor] = {}
        """The latest value of each, for the curves."""

    def pretrain(self) -> None:
        """End the warm start."""
        steps = self.steps.everything()
        self.agent.body_scale.fit(steps["body"])
        self.world_model.fit(steps, pretrain=True)
        self.cost_model.pretrain()
        with torch.no_grad():
            for ranges, scene in zip(
                *(steps[c].split(1024) for c in ("ranges", "scene")), strict=True
            ):
                scene.copy_(self.agent.cost_model.read(ranges))
        self.losses["adjacency"] = self.adjacency.fit()

    def update(self, before: int, after: int) -> None:
        """Make the updates that fell due between these two counts of decisions."""
        settings = self.settings
        schedule: list[tuple[float, Replay, Callable[[], None]]] = [
            (settings.cost_model.updates_per_decision, self.cost_model.pairs, self._update_cost),
            (settings.high.updates_per_decision, self.segments, self.update_high),
            (settings.low.updates_per_decision, self.steps, self.update_low),
        ]
        for rate, replay, update in schedule:
            for _ in range(int(after * rate) - int(before * rate) if len(replay) else 0):
                update()

    def end_round(self, before: int, after: int) -> None:
        self.losses["world_model"] = self.world_model.fit(self.steps.everything(), pretrain=False)
        period = self.settings.adjacency.fit_every
        if after // period > before // period:
            self.losses["adjacency"] = self.adjacency.fit()

    def anneal(self, progress: float) -> None:
        factor = 1 - (1 - self.settings.final_rate) * min(progress, 1.0)
        for module in self.modules():
            if isinstance(module, Descent):
                module.scale_rate(factor)

    def update_high(self) -> None:
        """Eq. 9: -Q + adjacency penalty + the subgoal safety loss."""
        agent, settings = self.agent, self.settings
        batch = self.segments.sample(settings.high.batch_size)

        def penalty(action: Tensor) -> Tensor:
            subgoal = agent.subgoal(action, batch["goal"])
            pose = batch["pose"]
            reach = self.adjacency.penalty(pose[:, :2], frames.to_world(pose, subgoal))
            danger = subgoal_loss(agent, batch["scene"], subgoal)
            self._note("high", {"adjacency_penalty": reach, "subgoal_safety": danger})
            return settings.adjacency.weight * reach + settings.safety.subgoal_weight * danger

        transitions = Transitions(*(batch[name] for name in Transitions._fields))
        self._note("high", self.high.update(transitions, penalty))

    def update_low(self) -> None:
        """Eq. 11: -Q + the imagination loss."""
        agent, settings = self.agent, self.settings
        batch = self.steps.sample(settings.low.batch_size)
        with torch.no_grad():
            subgoal = self._random_subgoals() if settings.relabel else batch["subgoal"]
            scene, motion = batch["scene"], batch["motion"]
            state = agent.low_state(scene, batch["body"], torch.zeros_like(motion), subgoal)
            remaining = frames.to_local(motion, subgoal)
            next_state = agent.low_state(scene, batch["next_body"], motion, remaining)
            # Progress has the same optimum as the paper's negative distance, and smaller values.
            reward = frames.length(subgoal) - frames.length(remaining)

        def penalty(action: Tensor) -> Tensor:
            if not settings.safety.imagination_weight:
                return action.new_zeros(())
            steps = 1 + int(torch.randint(settings.safety.imagination_steps, ()))
            some = slice(settings.safety.imagination_batch)
            danger = imagination_loss(agent, scene[some], batch["body"][some], subgoal[some], steps)
            self._note("low", {"imagination": danger})
            return settings.safety.imagination_weight * danger

        transitions = Transitions(state, batch["action"], reward, next_state)
        self._note("low", self.low.update(transitions, penalty))

    def _update_cost(self) -> None:
        self.losses["cost_model"] = self.cost_model.update()

    def _random_subgoals(self) -> Tensor:
        """Uniform in distance, so that near ones, which teach it to stop, are common."""
        size = self.settings.low.batch_size
        direction = torch.randn(size, 2)
        distance = self.agent.farthest * torch.rand(size, 1)
        return distance * direction / frames.length(direction)

    def _note(self, level: str, losses: dict[str, Tensor]) -> None:
        self.losses.update({f"{level}/{name}": loss.detach() for name, loss in losses.items()})
