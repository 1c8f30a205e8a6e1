"""The shipped weights, against the shipped file and as separate parts."""

import numpy as np
import onnxruntime
import pytest
import torch

from models_export.onnx.parts import write_part
from runtime.policy import Policy, differing, locate
from runtime.signature import Outputs
from sim.plant import Plant
from sim.tasks import POINT_GOAL
from training.export.pipeline import load
from training.runs.folder import Run


@pytest.fixture(scope="module")
def servable(shipped_run):
    return load(Run(shipped_run), Run(shipped_run).config())


@pytest.fixture(scope="module")
def exported(servable, tmp_path_factory):
    path, models = tmp_path_factory.mktemp("export") / "ites.onnx", servable.models
    for one in models.parts(models.play([0])):
        write_part(one, path)
    return path


def part(exported, name, **inputs):
    session = onnxruntime.InferenceSession(exported.with_suffix(f".{name}.onnx"))
    return session.run(None, {i.name: np.float32(inputs[i.name]) for i in session.get_inputs()})


@torch.inference_mode()
def test_the_shipped_file_is_what_its_weights_give_today(servable):
    shipped = Policy(locate("ites-point-goal"))
    assert shipped.metadata.robot == servable.metadata.robot
    assert shipped.metadata.state_size == servable.metadata.state_size
    assert shipped.metadata.calibration["verified_steps"] > 2 * POINT_GOAL.episode_decisions
    # Its brake is learned at export, which another processor may round differently.
    limits = pytest.approx(servable.metadata.calibration["limits"], rel=0.15, abs=0.003)
    assert shipped.metadata.calibration["limits"] == limits
    errors = []
    for feed in shipped.reference_feeds():
        tensors = servable.graph({name: torch.tensor(value) for name, value in feed.items()})
        fresh, stored = Outputs(*(tensor.numpy() for tensor in tensors)), shipped.run(feed)
        errors.append({"action", "subgoal", "path", "intervened"} & {*differing(fresh, stored)})
    assert np.mean([not names for names in errors]) > 0.9


def test_the_parts_work_alone(exported, scene):
    plant = Plant(POINT_GOAL)
    plant.reset(seed=0)
    for _ in range(5):
        plant.hold(np.array([1.0, 0.0]))
    before = {name: value[None] for name, value in plant.observe().items()}
    plant.hold(np.array([-0.02, 0.0]))
    bodies, motions = part(exported, "world_model", **before, action=[[-0.02, 0]])
    moved = np.linalg.norm(plant.observe()["pose"][:2] - before["pose"][0, :2])
    np.testing.assert_allclose(bodies[0, :, 0], plant.observe()["velocimeter"][0], atol=0.01)
    np.testing.assert_allclose(motions[0, :, 0], moved, atol=0.002)

    seen = {name: np.stack([value] * 2) for name, value in scene([(0.0, 0.5)]).items()}
    (risk,) = part(exported, "cost_model", **seen, point=[[0, 0.5], [0.5, 0]])
    assert risk[0] > 0.9 > 0.1 > risk[1]
    action, subgoal = part(exported, "policy", **seen, subgoal=[[1, 0], [-1, 0]])
    assert action[0, 0] > 0.04 > -0.04 > action[1, 0]
    assert subgoal[0, 0] > 0.5


def test_mistakes_get_one_line(refusal, shipped_run, tmp_path):
    assert "not a run" in refusal("training", "export", tmp_path, "-o", tmp_path / "p.onnx")
    assert ".onnx" in refusal("training", "export", shipped_run, "-o", tmp_path / "weights.pt")
