"""Stretches of logs as the models learn from them, if they are enough for a guard."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from bridge.errors import ForestallError
from bridge.spec import RobotSpec
from models_export.safety import frames
from training.logs.track import Track
from training.models.observations import ObservationParser
from training.rl.episodes import Episodes
from training.rl.replay import Batch

FEWEST_STEPS = 3000
_FEWEST_SECONDS = 30.0
"""Of logs, if they need only correct a declared drive."""
FEWEST_ENTRIES = 20
_HOLD_OUT_EVERY = 5
_MOST_EPISODES = 200
_FARTHEST = 1e4
"""Metres from the origin at which single precision still resolves a millimetre."""


def guarded_robot(track: Track) -> RobotSpec:
    """With only the fields that a guard reads."""
    if not (roles := track.robot.roles):
        raise ForestallError(f"the robot of {track.source} was described without roles")
    if roles.require("pose", by="a guard") not in track.observation:
        raise ForestallError(f"a guard needs the pose, and {track.source} has no {roles.pose!r}")
    roles = replace(roles, goal=None, sensors=(), rings=())
    fields = {name: track.robot.observation[name] for name in roles.fields}
    return replace(track.robot, observation=fields, roles=roles)


def require_enough(segments: Sequence[Track], splits: Counter[str]) -> dict[str, int]:
    """Returns what there is."""
    steps = sum(len(segment.stamp) - 1 for segment in segments)
    unsafe = sum(int((segment.cost > 0).sum()) for segment in segments)
    entries = sum(map(_entries, segments))
    lost = "".join(f"; {count:,} {cause}" for cause, count in splits.most_common(3))
    robot = segments[0].robot if segments else None
    fewest = (
        robot.periods(_FEWEST_SECONDS)
        if robot and robot.roles and robot.roles.drive
        else FEWEST_STEPS
    )
    if steps < fewest:
        raise ForestallError(
            f"too little data: {steps:,} usable steps, and a guard needs {fewest:,}{lost}"
        )
    if not segments[0].robot.lidars:
        _require_hazards(steps, unsafe, entries, lost)
    actions = np.concatenate([segment.action for segment in segments])
    for name, spread in zip(segments[0].robot.action.names, np.ptp(actions, axis=0), strict=True):
        if not spread:
            raise ForestallError(f"the action {name!r} never changes, so its effect is unknown")
    return {"steps": steps, "hazard_entries": entries}


def _require_hazards(steps: int, unsafe: int, entries: int, lost: str) -> None:
    if not unsafe:
        raise ForestallError(
            f"no unsafe examples: the cost is never above 0, so hazards cannot be learned{lost}. "
            "With --robot FILE.toml none are needed"
        )
    if unsafe > 0.8 * steps:
        raise ForestallError("too few safe examples: the cost is above 0 in over 80% of the steps")
    if entries < FEWEST_ENTRIES:
        raise ForestallError(
            f"too few unsafe examples: a cost begins {entries} times, and a guard needs "
            f"{FEWEST_ENTRIES}{lost}"
        )


def hold_out(segments: Sequence[Track], rows: int) -> tuple[list[Track], list[Track]]:
    """Blocks of up to so many rows, to learn from and to test on. Both get their share of costs."""
    blocks = [
        _near_origin(segment.rows(slice(first, first + rows)))
        for segment in segments
        for first in range(0, len(segment.stamp) - 1, rows)
    ]
    blocks.sort(key=lambda block: not _entries(block))
    learning = [block for i, block in enumerate(blocks) if i % _HOLD_OUT_EVERY != 1]
    return learning, blocks[1::_HOLD_OUT_EVERY]


def observed(block: Track) -> dict[str, Tensor]:
    return {name: _tensor(rows) for name, rows in block.observation.items()}


def free_steps(blocks: Sequence[Track], parser: ObservationParser) -> Batch:
    """In the robot's units. One with a cost may be a collision, and is left out."""
    columns = []
    for block in blocks:
        body, pose = parser.body(seen := observed(block)), parser.pose(seen)
        motion = frames.motion_between(pose[:-1], pose[1:])
        free = (_tensor(block.cost[1:]) == 0) & parser.upright(body[:-1])
        columns.append(
            [rows[free] for rows in (body[:-1], _tensor(block.action[:-1]), body[1:], motion)]
        )
    tensors = map(torch.cat, zip(*columns, strict=True))
    return dict(zip(("body", "action", "next_body", "motion"), tensors, strict=True))


def as_episodes(blocks: Sequence[Track]) -> Episodes:
    """A sample of them, each padded with its last row."""
    blocks = blocks[:: -(-len(blocks) // _MOST_EPISODES)]
    ends = np.array([len(block.stamp) - 1 for block in blocks])
    time = np.arange(ends.max() + 1)
    padded = [block.rows(time.clip(max=end)) for block, end in zip(blocks, ends, strict=True)]
    live = torch.as_tensor(time[:, None] < ends)

    def stack(columns: list[np.ndarray]) -> Tensor:
        return _tensor(np.stack(columns, axis=1))

    fields = {n: stack([block.observation[n] for block in padded]) for n in blocks[0].observation}
    cost = stack([block.cost for block in padded]).roll(-1, dims=0) * live
    return Episodes(fields, stack([block.action for block in padded]), cost, live)


def _entries(segment: Track) -> int:
    return int(((segment.cost[1:] > 0) & (segment.cost[:-1] == 0)).sum())


def _near_origin(block: Track) -> Track:
    """With a scan, the origin means nothing. Without one, the map is learned in its frame."""
    roles = block.robot.roles
    assert roles and roles.pose
    pose = block.observation[roles.pose]
    if roles.scan:
        pose = pose - [*pose[0, :2], 0.0]
    elif np.abs(pose[:, :2]).max() > _FARTHEST:
        raise ForestallError(f"without a scan, the pose must stay within {_FARTHEST:g} m of 0")
    return block._replace(observation=block.observation | {roles.pose: pose})


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)
