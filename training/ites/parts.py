"""ITES's policy, world model and cost model, each on its own and without the shield."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models_export.parts import Part
from training import frames
from training.ites.agent import Agent
from training.ites.world_model import Elites


def parts(agent: Agent, observation: Mapping[str, Tensor], actions: Tensor) -> list[Part]:
    """Points are in the robot's frame, and actions in its units."""
    roles, world = agent.roles, Elites(agent.world_model)

    def policy(inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        body, scene = agent.body(inputs), agent.cost_model.read(agent.ranges(inputs))
        state = agent.low_state(scene, body, torch.zeros_like(body[:, :3]), inputs["subgoal"])
        return agent.low(state) * agent.saturation, agent.propose(scene, body, inputs["goal"])

    def world_model(inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        body = agent.body(inputs).expand(world.members, -1, -1)
        action = agent.effective(inputs["action"])
        return tuple(x.transpose(0, 1) for x in world(body, torch.zeros(3), action))

    def cost_model(inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        scene = agent.cost_model.read(agent.ranges(inputs))
        return (agent.cost_model.logit(scene, inputs["point"][:, None])[:, 0].sigmoid(),)

    body = {name: observation[name] for name in roles.body}
    scan = {roles.scan.field: observation[roles.scan.field]}
    goal = frames.to_local(observation[roles.pose], observation[roles.goal])
    near = frames.shorten(goal, agent.settings.subgoal_range / 2)
    return [
        Part(
            "policy",
            agent,
            policy,
            body | scan | {"goal": goal, "subgoal": near},
            ("action", "next_subgoal"),
        ),
        Part(
            "world_model",
            torch.nn.ModuleList([agent, world]),
            world_model,
            body | {"action": actions},
            ("next_body", "motion"),
        ),
        Part("cost_model", agent, cost_model, scan | {"point": near}, ("risk",)),
    ]
