import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from bridge import ForestallError
from runtime.answers import judge
from runtime.policy import Policy, locate

SHIPPED = locate("ites-point-goal")


def edited(tmp_path, edit):
    model = onnx.load(SHIPPED)
    edit(model)
    onnx.save(model, tmp_path / "edited.onnx")
    return tmp_path / "edited.onnx"


def set_property(key, value):
    def edit(model):
        next(p for p in model.metadata_props if p.key == key).value = value

    return edit


def change_a_weight(model):
    weight = next(w for w in model.graph.initializer if w.name.endswith("low.net.2.weight"))
    weight.raw_data = (1.5 * onnx.numpy_helper.to_array(weight)).tobytes()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda model: model.ClearField("metadata_props"), "not a policy"),
        (set_property("forestall.format", "9"), "format version 9, newer"),
        (set_property("forestall.metadata", "{}"), "damaged metadata"),
        (change_a_weight, "differs from its reference"),
    ],
)
def test_a_wrong_model_gets_one_line(refusal, tmp_path, edit, cause):
    assert cause in refusal("runtime", "serve", "--policy", edited(tmp_path, edit))


@pytest.mark.parametrize("content", [b"", b"not a model", SHIPPED.read_bytes()[:100_000]], ids=len)
def test_a_broken_file_gets_one_line(refusal, tmp_path, content):
    (tmp_path / "p.onnx").write_bytes(content)
    assert "p.onnx is truncated" in refusal("runtime", "inspect", "--policy", tmp_path / "p.onnx")


def test_a_flipped_bit_in_the_metadata_gets_one_line(refusal, tmp_path):
    (tmp_path / "p.onnx").write_bytes(SHIPPED.read_bytes().replace(b'"horizon"', b'"h\xefrizon"'))
    assert "damaged metadata" in refusal("runtime", "inspect", "--policy", tmp_path / "p.onnx")


def test_a_missing_file_lists_the_shipped_ones(refusal):
    assert "ites-point-goal" in refusal("runtime", "serve", "--policy", "absent.onnx")


def test_inspect(run):
    described = json.loads(run("runtime", "inspect", "--policy", SHIPPED, "--json").stdout)
    settings = described["training"]["settings"]
    assert settings["adjacency"]["weight"] > 0
    assert settings["safety"]["subgoal_weight"] > 0
    assert settings["safety"]["imagination_weight"] > 0
    rates = described["calibration"]["by_horizon"][0]
    assert f"{rates['miss_rate']:.1%}" in run("runtime", "inspect", "--policy", SHIPPED).stdout


def test_plain_onnxruntime_runs_it():
    onnx.checker.check_model(SHIPPED, full_check=True)
    session = onnxruntime.InferenceSession(SHIPPED)
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    feed = {i.name: np.zeros(i.shape, types[i.type]) for i in session.get_inputs()}
    assert all(np.isfinite(output).all() for output in session.run(None, feed))


def test_it_holds_no_path():
    assert b".py" not in SHIPPED.read_bytes()
    assert str(Path.cwd()).encode() not in SHIPPED.read_bytes()


def test_models_that_failed_their_test_never_say_safe(toy_file):
    policy = Policy(toy_file)
    outputs = policy.run(next(policy.reference_feeds()))
    assert judge(outputs, policy.metadata)[0] == "safe"
    assert judge(outputs, replace(policy.metadata, trusted=False)) == ("unknown", "untrusted_model")
    assert judge(outputs._replace(risk=np.nan), policy.metadata)[0] != "safe"
    assert judge(outputs._replace(uncertainty=np.nan), policy.metadata)[0] != "safe"


def test_weights_outside_the_file_are_refused(refusal, tmp_path, monkeypatch):
    onnx.save(onnx.load(SHIPPED), tmp_path / "p.onnx", save_as_external_data=True)
    assert "other files" in refusal("runtime", "inspect", "--policy", "p.onnx", cwd=tmp_path)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("runtime.policy._EXTERNAL_DATA", b"a reference that is disguised")
    with pytest.raises(ForestallError):
        Policy(tmp_path / "p.onnx")
