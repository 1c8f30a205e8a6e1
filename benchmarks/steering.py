"""Export a run from the standard sensors with its policy replaced by steering at the goal.

The shield and its models stay the same, and it knows the goal as before. What is lost is what the
policy added.
"""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import torch
import tyro
from torch import Tensor

from models_export.onnx.policy_file import Draft
from models_export.safety import frames
from models_export.safety.interfaces import Belief
from models_export.safety.limits import Limits
from models_export.safety.perceive import Frame
from models_export.safety.policy import Policy
from runtime.signature import OBSERVATION
from training.export import pipeline, verification
from training.runs.folder import Run

TURN_GAIN = 2.0
VERIFIED_STEPS = 40


class Steering(Policy):
    """Turns toward the goal, and drives forward or backward, whichever needs less of a turn."""

    def __init__(self, replaced: Policy, limits: Limits) -> None:
        super().__init__(replaced.memory_size, replaced.pursuit)
        strides, turns = torch.tensor(limits.motion.gains).split([2, 1], dim=1)
        drive, _, facing = torch.linalg.svd(strides)
        self.facing, self.drive = facing[:1], drive[:, :1].T / drive[:, 0].abs().max()
        self.turn = turns.T / turns.abs().max()

    def forward(
        self,
        feed: Mapping[str, Tensor],
        belief: Belief,
        frame: Frame,
        jumped: Tensor,
        memory: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        goal = frame.local(feed[OBSERVATION + "goal"])
        bearing = goal / frames.length(goal)
        ahead, aside = bearing @ self.facing.T, frames.cross(self.facing, bearing)
        turn = TURN_GAIN * torch.where(ahead < 0, -aside, aside)
        return (2 * ahead * self.drive + turn * self.turn).clamp(-1, 1), goal, memory


def main(folder: Path, file: Path, /) -> None:
    config = (run := Run(folder)).config()
    servable = pipeline.load(run, config)
    layer = servable.graph.inner
    layer.policy = Steering(layer.policy, layer.limits)
    draft = Draft(servable.graph, servable.metadata)
    draft.verify(islice(verification.rehearse(draft, config.adapted_task(), 0), VERIFIED_STEPS))
    draft.write(file, servable.metadata)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
