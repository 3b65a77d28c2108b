"""Networks' graphs against PyTorch itself, and what a file may ask of the runtime."""

import functools
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pytest
import torch
from helpers import RELEASED, assert_same_scores, click_log, train
from hypothesis import given
from hypothesis import strategies as st
from released import record
from torch import nn

import adcast
import adcast.nn
from adcast.core.io import storage
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Space
from adcast.exposure.forecasting.winner.network import ExposureNetwork
from adcast.models.deepgbm.model import DeepGBM
from adcast.models.neural import tracing
from adcast.models.neural.model import Network
from adcast.models.registry import model_class

FORMAT_1 = RELEASED / "format-1"
SPACE = Space(30, tuple("abc"), ("tags", "words", "price"), 2, tuple("wxyz"), user_side=("a",), ad_side=("b", "tags"))
SMALL = {"hidden": 8, "epochs": 1, "refit": False}
LOG = click_log(300)


def untrained(kind, space=SPACE, **options):
    """A model with random weights."""
    model = kind(kind.options_type(**{"dim": 3, "hidden": (8, 4)} | options), space=space, bias=-1.0)
    random = np.random.default_rng(0)
    for name, tensor in model.built().state_dict().items():
        array = random.uniform(*(0.5, 1) if "var" in name else (-0.4, 0.4), tensor.shape).astype(np.float32)
        if name.endswith("knots"):
            array = np.sort(array.round(1))
        model.arrays[name] = array if tensor.is_floating_point() else random.integers(4, size=tensor.shape)
    return model


def batch_for(model, rows, longest, seed=0):
    random, space = np.random.default_rng(seed), model.space
    lengths = random.integers(longest + 1, size=(rows, len(space.bag_fields)))
    held = random.integers(space.size, size=lengths.sum(), dtype=np.int32)
    bags = Ragged.of(held, random.random(len(held), np.float32) / max(longest, 1), lengths)
    values = random.normal(0, 0.3, (rows, len(space.value_names))).astype(np.float32).round(1)
    if isinstance(model, DeepGBM):
        values[random.random(values.shape) < 0.2] = np.nan
    ids = random.integers(space.size, size=(rows, len(space.id_fields)), dtype=np.int32)
    return Batch(ids, bags, values, Ragged.none(np.int32))


def assert_scores_as_pytorch(model, batch):
    assert model.graph is not None
    assert_same_scores(model.predict(batch), replace(model, graph=None).predict(batch))


NETWORKS = [
    *[(name, {}) for name in ("mlp", "pnn", "wide-deep", "deepfm", "afm", "dcn", "dcnv2", "xdeepfm", "finalnet")],
    ("fnn", {"residual": True, "batch_norm": False}),
    ("mmoe", {"tower": 4}),
    ("pnn", {"product": "outer"}),
    ("finalmlp", {"hidden": (6, 96), "hidden2": (8,), "heads": 4, "pooling": "attention"}),
    ("finalmlp", {"context": (), "context2": "price"}),
    ("deepgbm", {"tree_hidden": 6, "leaf_dim": 3}),
    ("deepgbm", {"tree_hidden": 6, "leaf_dim": 3, "variant": "d2"}),
    ("exposure", {"vector_dim": 2, "maps": 4}),
]


@pytest.mark.parametrize(("name", "options"), NETWORKS, ids=str)
def test_a_graph_scores_as_pytorch(name, options, caplog):
    caplog.set_level("INFO", "adcast")
    model = untrained(ExposureNetwork if name == "exposure" else model_class(name), **options)
    model.prepare()
    assert not caplog.text
    for rows, longest in [(0, 0), (1, 0), (1, 40), (2, 1), (600, 4)]:
        assert_scores_as_pytorch(model, batch_for(model, rows, longest))


@pytest.mark.parametrize(
    "space",
    [Space(9, ("a",)), Space(9, (), ("tags",), 1), Space(9, ("a", "b"), ("price",))],
    ids=lambda s: str(s.fields),
)
@pytest.mark.parametrize("name", ["pnn", "afm", "finalmlp", "exposure"])
def test_few_fields_and_no_values(name, space):
    model = untrained(ExposureNetwork if name == "exposure" else model_class(name), space, pooling="attention")
    model.prepare()
    assert_scores_as_pytorch(model, batch_for(model, 5, 2))


@functools.cache
def prepared(pooling):
    model = untrained(model_class("deepfm"), pooling=pooling)
    model.prepare()
    return model


@given(st.sampled_from(["mean", "attention"]), st.integers(1, 70), st.integers(0, 30), st.integers(0, 999))
def test_any_number_of_rows_and_lengths_of_lists(pooling, rows, longest, seed):
    assert_scores_as_pytorch(prepared(pooling), batch_for(prepared(pooling), rows, longest, seed))


def test_a_graph_is_traced_once_holds_no_weights_and_follows_updates(tmp_path, monkeypatch):
    calls, traced = [], tracing.traced
    monkeypatch.setattr(tracing, "traced", lambda *given: calls.append(1) or traced(*given))
    model = train(LOG, "finalmlp", **SMALL | {"refit": True})
    twin = pickle.loads(pickle.dumps(model.trained))
    assert not calls
    model.save(tmp_path / "m")
    before = model.predict(LOG)
    new = click_log(300, seed=2).with_columns(pl.col("ad").replace("a1", "fresh"))
    adcast.load(tmp_path / "m").update(new).save(tmp_path / "m")
    assert len(calls) == len(model.scorer.members)

    loaded, with_pytorch = adcast.load(tmp_path / "m"), type(model)(twin).update(new)
    assert with_pytorch.scorer.members[0].model.graph is None
    assert_same_scores(loaded.predict(new), with_pytorch.predict(new))
    assert not np.allclose(loaded.predict(LOG), before)
    network = loaded.scorer.members[0].model
    stored = network.graph.onnx.tobytes()
    assert not [name for name, array in network.arrays.items() if array.size > 50 and array.tobytes() in stored]


@pytest.mark.parametrize("name", ["finalmlp", "deepgbm"])
def test_a_released_network_keeps_its_scores_when_saved_with_a_graph(name, tmp_path):
    recorded = json.loads((FORMAT_1 / f"{name}.json").read_text())
    storage.write(storage.read(FORMAT_1 / f"{name}.model")[0], tmp_path / f"{name}.model")
    assert b"network.graph" in (tmp_path / f"{name}.model").read_bytes()
    np.testing.assert_allclose(record.scores(tmp_path / f"{name}.model", recorded["rows"]), recorded["scores"], 1e-4)


def test_saved_networks_score_without_pytorch(tmp_path):
    train(LOG, "finalmlp", **SMALL).save(tmp_path / "finalmlp")
    train(LOG, "deepgbm", variant="d1", trees=3, **SMALL).save(tmp_path / "deepgbm")
    program = f"""
import sys, adcast, adcast.exposure.forecasting.winner.network
for name in ("finalmlp", "deepgbm"):
    print(adcast.load(name).predict({LOG.row(0, named=True)}))
assert not sys.modules.keys() & {{"torch", "lightgbm", "onnx"}}
"""
    scores = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=tmp_path).split()
    expected = [adcast.load(tmp_path / name).predict(LOG)[0] for name in ("finalmlp", "deepgbm")]
    assert_same_scores(np.array(scores, float), expected)


ENDINGS = {
    "plain": lambda scores, batch: scores,
    "ids": lambda scores, batch: scores + torch.from_numpy(batch.ids[:, 0]),
    "length": lambda scores, batch: scores.view(len(batch)),
    "rare branch": lambda scores, batch: scores * 0 if scores.max() > 100 else scores,
    "numpy": lambda scores, batch: torch.from_numpy(np.tanh(scores.detach().numpy())),
    "no such operator": lambda scores, batch: scores.erfinv().nan_to_num(),
    "empty view": lambda scores, batch: scores + scores[:, None][:, :0].view(scores.shape[0], 0, 2).sum(dim=(1, 2)),
    "other when traced": lambda scores, batch: scores + 1e-4 * torch.jit.is_tracing(),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_ones_own_module_gets_a_graph_or_stays_with_pytorch(ending, caplog):
    class Own(nn.Module):
        def __init__(self, space, options):
            super().__init__()
            self.embedding = adcast.nn.Embedding(space, options)
            self.unused = adcast.nn.Embedding(space, options)
            self.mlp = adcast.nn.MLP(self.embedding.width, options)

        def forward(self, batch):
            return ENDINGS[ending](self.mlp(self.embedding(batch).flatten(1)).mean(dim=1), batch)

    caplog.set_level("INFO", "adcast")
    model = untrained(type("Own", (Network,), {"architecture": Own, "options_type": adcast.nn.NetworkOptions}))
    batch = batch_for(model, 9, 3)
    before = model.predict(batch)
    model.prepare()
    assert (model.graph is not None) == (ending == "plain")
    assert ("Own cannot be traced, so scoring with it needs PyTorch" in caplog.text) == (ending != "plain")
    assert_same_scores(model.predict(batch), before)


@pytest.mark.parametrize("kind", ["another domain", "unknown operator", "external data", "inner graph"])
def test_a_graph_may_hold_only_standard_arithmetic(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("numbers").write_bytes(bytes(4))
    outside = onnx.numpy_helper.from_array(np.zeros(1, np.float32))
    onnx.external_data_helper.set_external_data(outside, "numbers")
    outside.ClearField("raw_data")
    node = functools.partial(onnx.helper.make_node, inputs=[], outputs=["extra"])
    nodes = {
        "another domain": node("Gelu", domain="com.microsoft"),
        "unknown operator": node("PythonOp"),
        "external data": node("Constant", value=outside),
        "inner graph": node("Loop", body=onnx.helper.make_graph([], "body", [], [])),
    }
    model = prepared("mean")
    stored = onnx.GraphProto.FromString(model.graph.onnx.tobytes())
    stored.node.append(nodes[kind])
    changed = replace(model, graph=replace(model.graph, onnx=np.frombuffer(stored.SerializeToString(), np.uint8)))
    with pytest.raises(adcast.AdcastError, match="cannot run" if kind == "unknown operator" else "more than plain"):
        changed.predict(batch_for(model, 1, 1))
