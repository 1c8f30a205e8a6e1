"""The safety layer behind a reckoner, for a robot that sends neither its pose nor its goal."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor, nn

from bridge.spec import RobotSpec
from models_export.onnx.control_flow import Tensors
from models_export.reckoning.aligned import AlignedReckoner
from models_export.reckoning.reckoner import Reckoner
from models_export.reckoning.watch import MotionWatch
from models_export.safety import frames
from models_export.safety.graph import SafeGraph
from models_export.safety.settings import MAX_AGE
from runtime.metadata import Metadata
from runtime.signature import OBSERVATION, Cause, Outputs

_SUBGOAL, _PATH, _STATE, _CAUSE = map(
    Outputs._fields.index, ("subgoal", "path", "next_state", "cause")
)
_FROZEN = int(Cause.FROZEN)


class ReckoningGraph(nn.Module):
    """The robot does not know the frame of our odometry, so subgoals and paths are in its own."""

    def __init__(self, robot: RobotSpec, reckoner: Reckoner, inner: SafeGraph) -> None:
        """`robot` has the reckoner's sensors, and `inner` the reckoned fields after those."""
        super().__init__()
        self.robot, self.inner = robot, inner
        self.reckoner, self.watch = AlignedReckoner(inner.robot, reckoner), MotionWatch(reckoner)
        self.sizes = [1, sum(self.watch.sizes), sum(self.reckoner.sizes), sum(inner.sizes)]
        """Of the state: the last readings' sum, the watch's memory, and the two others."""

    def metadata(self) -> Metadata:
        return replace(self.inner.metadata(), robot=self.robot, state_size=sum(self.sizes))

    def forward(self, feed: Mapping[str, Tensor]) -> Tensors:
        names = list(self.robot.observation)
        last_sum, watch, memory, state = feed["state"].split(self.sizes)
        fields = {name: feed[OBSERVATION + name][None] for name in names}
        ages = dict(zip(names, feed["ages"].split(1), strict=True))

        # Readings that come again have only aged, and must give the very same fields.
        total = torch.cat([one.flatten(1) for one in fields.values()], dim=1).double().sum(dim=1)
        elapsed = torch.where(feed["elapsed"] > 0, feed["elapsed"], self.robot.control_period)
        now = self.reckoner(fields, ages, elapsed, total == last_sum, memory.float())

        pose, specs = now.fields["pose"], self.inner.robot.observation
        subgoal = frames.to_world(pose, feed["proposed_subgoal"][None].float())[0]
        inner = {
            OBSERVATION + name: rows[0].to(getattr(torch, specs[name].dtype))
            for name, rows in now.fields.items()
        }
        # With an overdue goal the layer brakes, and calls nothing safe.
        frozen, watch = self.watch(fields, now.seconds, watch)
        overdue = (2 * MAX_AGE) * (frozen | ~now.covered)[None]
        inner["ages"] = torch.cat([feed["ages"], now.age, overdue, torch.zeros(3)])
        inner |= {"state": state, "proposed_subgoal": subgoal.double()}
        outputs = list(self.inner({**feed, **inner}))
        places = torch.cat([outputs[_SUBGOAL][None], outputs[_PATH]])
        places = frames.to_local(pose, places.float()).double()
        outputs[_SUBGOAL], outputs[_PATH] = places[0], places[1:]
        outputs[_CAUSE] = torch.where(frozen, _FROZEN, outputs[_CAUSE])
        outputs[_STATE] = torch.cat([total, watch, now.memory.double(), outputs[_STATE]])
        return tuple(outputs)
