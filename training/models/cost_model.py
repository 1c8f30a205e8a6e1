"""The cost model: the probability that a point is unsafe, given the robot's view."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, max_pool1d, pad

from models_export.safety import frames
from training.nn.networks import Optimizer
from training.rl.replay import Batch, Replay

_NEAR = 10
"""A safe position counts as near a violation if it is within this many decisions of one."""


@dataclass(frozen=True)
class CostModelSettings:
    hidden: tuple[int, ...] = (32, 32)
    """The widths of the cost model's hidden layers."""
    neighbours: int = 2
    """The number of bins on either side that the network sees when it reads a bin of the scan."""
    lr: float = 5e-3
    """The cost model's learning rate."""
    weight_decay: float = 0.0
    """The cost model's weight decay."""
    batch_size: int = 256
    """The number of (view, point) training pairs in each update."""
    replay_size: int = 300_000
    """The capacity of the replay buffer, in training pairs."""
    pretrain_epochs: float = 30.0
    """The number of passes over the training pairs at the end of the warm start."""
    updates_per_decision: float = 0.006
    """The number of cost model updates per decision collected."""
    unsafe_pairs: int = 125
    """The most unsafe training pairs drawn from one episode."""
    safe_ratio: int = 3
    """The number of safe pairs per unsafe one. With equal numbers, hazards are learned too
    large."""
    near_share: float = 0.4
    """The share of safe pairs that are drawn from just before or after a violation."""
    occlusion: float = 0.01
    """The assumed probability of a hazard that the scan does not show. At 0, such hazards soften
    every learned edge."""
    pair_span: int = 15
    """The most decisions between a pair's scan and its point."""


class CostModel(nn.Module):
    """Reads a view once into a scene, in which the many queries of imagination are cheap.

    It scores a point by its clearance from hazards, which it learns from the cost signal alone.
    """

    certainty = 1.0
    """The share of visits within a hazard's edge that it expects to cost."""
    longest_lag = 10**9
    """The most decisions between a view and a visit that it can still learn from."""

    shaped = False
    """Whether the robot's heading matters. `clearance` then also takes poses (batch, ..., 3)."""

    def __init__(self, view_size: int, scene_size: int, log_edge_softness: float) -> None:
        super().__init__()
        self.view_size, self.scene_size = view_size, scene_size
        self.log_edge_softness = nn.Parameter(torch.tensor(log_edge_softness))

    def read(self, view: Tensor) -> Tensor:
        raise NotImplementedError

    def seen_from(self, pose: Tensor, scene: Tensor) -> Tensor:
        """Return the same scene in the frame of another pose."""
        raise NotImplementedError

    def clearance(self, scene: Tensor, points: Tensor) -> Tensor:
        """Return metres from points (batch, ..., 2) to the nearest hazard, negative inside one.

        There is a scene for each row of the batch, or one for all.
        """
        raise NotImplementedError

    def unexplained(self, view: Tensor, scene: Tensor, sight: float) -> Tensor:
        """Return the metres (batch,) by which each view departs from what the model knows."""
        raise NotImplementedError

    def survey(self, views: Tensor) -> None:
        """Take note of an episode's views before learning from them."""

    def telling(self, unsafe: Tensor) -> Tensor:
        """Return those of an episode's (decisions,) unsafe flags that show where a hazard is."""
        return unsafe

    def settle(self) -> None:
        """Fix whatever the model derives from the warm start's data, before pretraining."""

    def regulariser(self, views: Tensor) -> Tensor | float:
        return 0.0

    def logit(self, scene: Tensor, points: Tensor, extra_softness: float = 0.0) -> Tensor:
        """Return the log-odds that points are unsafe.

        `extra_softness`, in metres, spreads the gradient beyond a hazard's edge.
        """
        return -self.clearance(scene, points) / (self.log_edge_softness.exp() + extra_softness)


class CostModelLearner(nn.Module):
    def __init__(self, model: CostModel, settings: CostModelSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        self.optimizer = Optimizer(model.parameters(), settings.lr, settings.weight_decay)
        self.pairs = Replay(
            settings.replay_size, {"view": model.view_size, "point": 2, "unsafe": 1}
        )

    def add_episode(self, poses: Tensor, views: Tensor, unsafe: Tensor) -> None:
        """Pair views with places that were visited shortly before or after."""
        settings = self.settings
        self.model.survey(views)
        telling = self.model.telling(unsafe)
        count = min(settings.unsafe_pairs, int(telling.sum()) * settings.pair_span)
        if count == 0 or unsafe.all():
            return
        # Safe places just before and after a violation are the ones that locate its edge.
        safe = (~unsafe).float()
        near = safe * max_pool1d(unsafe.float()[None], 2 * _NEAR + 1, stride=1, padding=_NEAR)[0]
        safe = torch.lerp(safe / safe.sum(), near / near.sum(), settings.near_share)
        visited = torch.cat(
            [
                telling.float().multinomial(count, replacement=True),
                safe.multinomial(settings.safe_ratio * count, replacement=True),
            ]
        )
        if (span := min(settings.pair_span, self.model.longest_lag)) < len(poses):
            lag = torch.randint_like(visited, -span, span + 1)
            seen = (visited + lag).clamp(0, len(poses) - 1)
        else:
            seen = torch.randint_like(visited, len(poses))
        self.pairs.add(
            view=views[seen],
            point=frames.to_local(poses[seen], poses[visited, :2]),
            unsafe=unsafe[visited, None].float(),
        )

    def pretrain(self) -> None:
        settings = self.settings
        self.model.settle()
        for _ in range(int(settings.pretrain_epochs * len(self.pairs) / settings.batch_size)):
            self.update()

    def update(self) -> Tensor:
        pairs = self.pairs.sample(self.settings.batch_size)
        # In logarithms: a sigmoid that saturates would leave a badly missed hazard unlearned.
        logit, hidden = self._logit(pairs), torch.tensor(self.settings.occlusion)
        sure = torch.tensor(self.model.certainty)
        safe = torch.log1p(-hidden) + torch.logaddexp(
            torch.log1p(-sure), sure.log() + logsigmoid(-logit)
        )
        unsafe = torch.logaddexp(
            hidden.log(), torch.log1p(-hidden) + sure.log() + logsigmoid(logit)
        )
        loss = -torch.where(pairs["unsafe"] > 0, unsafe, safe).mean()
        return self.optimizer.minimize(loss + self.model.regulariser(pairs["view"]))

    @torch.no_grad()
    def error(self, pairs: Batch) -> Tensor:
        """Return the error rate on unsafe pairs or on safe ones, whichever is higher."""
        unsafe = pairs["unsafe"] > 0
        wrong = ((self._logit(pairs) > 0) != unsafe).float()
        false_alarms = self.model.certainty * wrong[~unsafe].mean()
        # Pairs of only one kind show nothing.
        return torch.maximum(wrong[unsafe].mean(), false_alarms).nan_to_num(1.0)

    def _logit(self, pairs: Batch) -> Tensor:
        points = pad(pairs["point"], (0, int(self.model.shaped)))
        return self.model.logit(self.model.read(pairs["view"]), points[:, None])
