"""ITES's policy, world model and cost model, each on its own and without the shield."""

from collections.abc import Mapping

import torch
from torch import Tensor

from models_export.onnx.parts import Part
from models_export.safety import frames
from training.algorithms.ites.agent import Agent
from training.models.dynamics import EnsembleDynamics
from training.rl.episodes import Episodes


def parts(agent: Agent, episodes: Episodes) -> list[Part]:
    """Return the three parts to export. Points and actions use the robot's frame and units."""
    parser, world = agent.parser, EnsembleDynamics(agent)
    roles = parser.roles
    observation = {name: rows[:, 0] for name, rows in episodes.observation.items()}

    def policy(inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        body, scene = parser.body(inputs), agent.cost_model.read(parser.view(inputs))
        clearances = agent.clearances(scene, torch.zeros_like(body[:, :3]))
        state = agent.low_state(body, clearances, inputs["subgoal"])
        return agent.denormalize_action(agent.low(state)), agent.propose(
            scene, body, inputs["goal"]
        )

    def world_model(inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        body = parser.body(inputs).expand(world.members, -1, -1)
        action = agent.normalize_action(inputs["action"])
        return tuple(x.transpose(0, 1) for x in world.step(body, action))

    def cost_model(inputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        scene = agent.cost_model.read(parser.view(inputs))
        return (agent.cost_model.logit(scene, inputs["point"][:, None])[:, 0].sigmoid(),)

    body = {name: observation[name] for name in roles.body}
    view = {name: rows for name, rows in observation.items() if name == roles.view}
    goal = frames.to_local(parser.pose(observation), observation[agent.goal])
    near = frames.shorten(goal, agent.settings.subgoal_range / 2)
    return [
        Part(
            "policy",
            agent,
            policy,
            body | view | {"goal": goal, "subgoal": near},
            ("action", "next_subgoal"),
        ),
        Part(
            "world_model",
            torch.nn.ModuleList([agent, world]),
            world_model,
            body | {"action": episodes.actions[:, 0]},
            ("next_body", "motion"),
        ),
        Part("cost_model", agent, cost_model, view | {"point": near}, ("risk",)),
    ]
