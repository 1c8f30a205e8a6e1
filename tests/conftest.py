import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import settings
from onnx import TensorProto, helper, numpy_helper

from bridge import ActionSpec, Client, Field, RobotSpec
from bridge.launch import command, launch
from runtime.metadata import Metadata
from runtime.policy import start_session
from runtime.signature import Feeder, output_names
from sim.navigation import lidar

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHIPPED = "ites-point-goal"
PATIENT = 10.0  # A deadline that a busy machine cannot miss.
SLOWEST = ("test_sweep", "test_rover", "test_lidar_faults", "test_parity", "test_runs")


def pytest_collection_modifyitems(items):
    """Workers take whole files, so a slow one that began last would run on alone."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST)


@pytest.fixture(scope="session")
def server():
    with launch(SHIPPED) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.endpoint, deadline=PATIENT) as connected:
        yield connected


@pytest.fixture(scope="session")
def scene():
    """Builds what the Point senses, facing along x, with hazards and goal relative to it."""

    def build(hazards=((-1.0, 1.0),), speed=0.0, goal=(1.5, 0.0), at=(0.0, 0.0)):
        return {
            "velocimeter": np.array([speed, 0.0, 0.0]),
            "gyro": np.zeros(3),
            "pose": np.array([*at, 0.0]),
            "goal": np.add(at, goal),
            "hazards_lidar": lidar.scan(np.array([hazards], dtype=float))[0],
        }

    return build


@pytest.fixture(scope="session")
def toy_robot():
    return RobotSpec(
        name="toy",
        observation={
            "knobs": Field((3,), unit="1", frame="body"),
            "level": Field((2,), unit="1", frame="body", low=0.0, high=1.0),
            "image": Field((64, 64, 3), unit="1", frame="body", dtype="uint8"),
        },
        action=ActionSpec(
            ("count", "echo"), low=(-1.0, -300.0), high=(1e6, 300.0), rest=(-1.0, 0.5)
        ),
        control_period=0.04,
    )


@pytest.fixture(scope="session")
def toy_sees():
    """Builds the toy policy's observation, which dictates what it answers."""

    def build(risk=0.0, uncertainty=0.0, echo=0.0, brightness=0):
        return {
            "knobs": np.array([risk, uncertainty, echo]),
            "level": np.array([0.5, 0.5]),
            "image": np.full((64, 64, 3), brightness, np.uint8),
        }

    return build


@pytest.fixture(scope="session")
def toy_file(tmp_path_factory, toy_robot):
    """A policy written by hand in ONNX, with no help from our exporter.

    Its action is [steps so far, knobs[2] + mean brightness + applied[1] / 1000]. With the shield
    on, a risk above 0.5 makes it intervene, which takes 0.5 off. level[0] = 1 makes
    onnxruntime fail, and level[1] = 0 makes the action NaN.
    """
    metadata = Metadata("toy", toy_robot, ("act", "check_actions"), 1, 4, 0.1, 0.1, format=1)
    neutral = Feeder(metadata).neutral
    constants = {
        "i0": np.int64([0]),
        "i1": np.int64([1]),
        "i2": np.int64([2]),
        "on": np.int64(2),
        "one": np.float64([1]),
        "half": np.float32(0.5),
        "milli": np.float32(1e-3),
        "table": np.float32([0]),
        "subgoal": np.zeros(2),
        "steps": np.int64(4),
        "path": np.zeros((4, 2)),
        "step_risk": np.zeros(4, np.float32),
        "stop_plan": np.float32([[10, 1], [20, 2], [30, 3]]),
        "pose_jump": np.bool_(False),
    }
    nodes = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array(value)))
        for name, value in constants.items()
    ]
    for line in [
        "next_state = Add state one",
        "count = Cast next_state",
        "pixels = Cast observation.image",
        "brightness = ReduceMean pixels",
        "risks = Gather observation.knobs i0",
        "proposed = Squeeze risks",
        "doubts = Gather observation.knobs i1",
        "uncertainty = Squeeze doubts",
        "knob = Gather observation.knobs i2",
        "last = Gather applied i1",
        "trace = Mul last milli",
        "level = Gather observation.level i0",
        "index = Cast level",
        "zero = Gather table index",
        "divisor = Gather observation.level i1",
        "unit = Div divisor divisor",
        "total = Sum knob brightness trace zero",
        "echo = Mul total unit",
        "action = Concat count echo",
        "shielded = Equal shield on",
        "risky = Greater proposed half",
        "intervened = And shielded risky",
        "lessened = Sub proposed half",
        "risk = Where intervened lessened proposed",
    ]:
        output, _, op, *inputs = line.split()
        to = TensorProto.INT64 if output == "index" else TensorProto.FLOAT
        attributes = {"Cast": {"to": to}, "Concat": {"axis": 0}, "ReduceMean": {"keepdims": 0}}
        nodes.append(helper.make_node(op, inputs, [output], **attributes.get(op, {})))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in neutral.items()
    ]
    names = output_names(metadata)
    graph = helper.make_graph(
        nodes, "toy", inputs, [helper.make_empty_tensor_value_info(n) for n in names]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)

    feed = neutral | {"observation.level": np.float32([0.5, 0.5])}
    outputs = start_session(model.SerializeToString()).run(None, feed)
    properties = metadata.to_properties()
    body = json.loads(properties["forestall.metadata"])
    body["references"] = [
        {
            "inputs": {name: value.tolist() for name, value in feed.items()},
            "outputs": {n: x.tolist() for n, x in zip(names, outputs, strict=True)},
        }
    ]
    helper.set_model_props(model, properties | {"forestall.metadata": json.dumps(body)})
    path = tmp_path_factory.mktemp("toy") / "toy.onnx"
    onnx.save(model, path)
    return path


@pytest.fixture(scope="session")
def toy_server(toy_file):
    with launch(toy_file) as running:
        yield running


@pytest.fixture
def toy(toy_server):
    with Client(toy_server.endpoint, deadline=PATIENT) as connected:
        yield connected


class Clock:
    def __init__(self):
        self.now = 100.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def run():
    """Runs one of our commands as a process."""

    def run_command(package, *arguments, **options):
        arguments = [*command(package), *map(str, arguments)]
        return subprocess.run(arguments, capture_output=True, text=True, timeout=600, **options)

    return run_command


@pytest.fixture(scope="session")
def refusal(run):
    """Runs a command that must fail with one line, and returns the line."""

    def refused(*arguments, **options):
        result = run(*arguments, **options)
        assert result.returncode != 0
        [line] = result.stderr.splitlines()
        assert line.startswith("error: ")
        return line

    return refused


@pytest.fixture(scope="session")
def benchmark_bin():
    """Where the Python 3.10 environment with the real Safety-Gymnasium has its programs."""
    folder = Path(__file__).parents[1] / ".venv-safety-gymnasium" / "bin"
    assert folder.is_dir(), "the real benchmark is not installed: run `make test`"
    return folder
