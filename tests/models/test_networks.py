"""Each network against its formula written out naively, and the options that change its embeddings."""

import copy
import dataclasses
import itertools

import numpy as np
import polars as pl
import pytest
import torch
from helpers import assert_near_the_truth, click_log, train
from torch import nn

import adcast
import adcast.nn
from adcast.core.ragged import Ragged
from adcast.core.rows import Batch, Head, Space
from adcast.models.neural.embedding import Embedding
from adcast.models.registry import model_class

FIELDS, DIM = 4, 3
SPACE = Space(20, tuple("abcd"), crosses=("d",), user_side=("a",), ad_side=("b", "c"))
IDS = np.random.default_rng(0).integers(20, size=(5, FIELDS), dtype=np.int32)
PAIRS = list(itertools.combinations(range(FIELDS), 2))


def batch_of(ids, bags=None):
    return Batch(ids, bags or Ragged.none(np.int32), np.empty((len(ids), 0), np.float32), Ragged.none(np.int32))


def randomised(module):
    generator = torch.Generator().manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.rand(tensor.shape, generator=generator) - (0 if "var" in name else 0.45))
    return module.eval()


def affine(layer, x):
    return layer.weight @ x + (0 if layer.bias is None else layer.bias)


def activated(activation, x):
    norm = activation[0]
    return ((x - norm.running_mean) / (norm.running_var + norm.eps).sqrt() * norm.weight + norm.bias).clamp(min=0)


def mlp(layers, x):
    for layer in layers:
        if isinstance(layer[0], nn.Linear):
            x = activated(layer[1], affine(layer[0], x))
        else:
            x = x + affine(layer[1], mlp([layer[0]], x))
    return x


def deep(module, x):
    return affine(module[2], mlp(module[1], x.flatten()))[0]


def linear(net, ids):
    return net.linear.table.weight[ids].sum()


def afm(net, ids, e):
    products = [e[i] * e[j] for i, j in PAIRS]
    scores = torch.cat([affine(net.attention[2], affine(net.attention[0], p).relu()) for p in products]).exp()
    return linear(net, ids) + len(PAIRS) * sum(
        s / scores.sum() * net.projection @ p for s, p in zip(scores, products, strict=True)
    )


def dcn(net, ids, e):
    x = first = e.flatten()
    for cross in net.crosses:
        x = x + first * affine(cross.map, x) + getattr(cross, "bias", 0)
    return affine(net.logit, torch.cat((x, mlp(net.mlp, first))))[0]


def xdeepfm(net, ids, e):
    maps, pooled = e, []
    for layer in net.cin.layers:
        weights = layer.weight.view(-1, FIELDS, len(maps))
        maps = [sum(w[i, j] * e[i] * maps[j] for i in range(FIELDS) for j in range(len(maps))) for w in weights]
        pooled += [own.sum() for own in maps]
    return linear(net, ids) + affine(net.logit, torch.stack(pooled))[0] + deep(net.deep, e)


def finalmlp(net, ids, e):
    outputs = []
    for gate, stream, context in zip(net.gates, net.streams, ([0], [1, 2]), strict=True):
        hidden = affine(gate.mlp[0], gate.context.table.weight[ids[context]].flatten()).relu()
        outputs.append(mlp(stream, 2 * affine(gate.mlp[2], hidden).sigmoid() * e.flatten()))
    heads = net.fusion.heads
    bilinear = sum(
        a @ w @ b for a, w, b in zip(outputs[0].chunk(len(heads)), heads, outputs[1].chunk(len(heads)), strict=True)
    )
    return affine(net.fusion.first, outputs[0])[0] + affine(net.fusion.second, outputs[1])[0] + bilinear


def finalnet(net, ids, e):
    def block(layers, x):
        layers = list(layers)
        for factorised, activation in zip(layers[1:-1:2], layers[2:-1:2], strict=True):
            a, b = affine(factorised.map, x).chunk(2)
            x = activated(activation, torch.cat((a, a * b)))
        return affine(layers[-1], x)[0]

    gates = torch.stack([affine(net.gate, e[:, axis]) for axis in range(DIM)], dim=1)
    return (block(net.gated, torch.cat((e, e * gates)).flatten()) + block(net.plain, e.flatten())) / 2


FORMULAS = [
    ("mlp", {}, lambda net, ids, e: deep(net.deep, e)),
    ("fnn", {"residual": True}, lambda net, ids, e: deep(net.deep, e)),
    (
        "pnn",
        {},
        lambda net, ids, e: deep(net.deep, torch.cat((e.flatten(), torch.stack([e[i] @ e[j] for i, j in PAIRS])))),
    ),
    (
        "pnn",
        {"product": "outer"},
        lambda net, ids, e: deep(net.deep, torch.cat((e.flatten(), e.sum(0).outer(e.sum(0)).flatten()))),
    ),
    ("wide-deep", {}, lambda net, ids, e: linear(net, ids) + deep(net.deep, e[:3])),
    ("deepfm", {}, lambda net, ids, e: linear(net, ids) + sum(e[i] @ e[j] for i, j in PAIRS) + deep(net.deep, e)),
    ("afm", {}, afm),
    ("dcn", {}, dcn),
    ("dcnv2", {}, dcn),
    ("xdeepfm", {"maps": (3, 2)}, xdeepfm),
    ("finalmlp", {"hidden": (6, 96), "hidden2": (8,), "heads": 4}, finalmlp),
    ("finalnet", {}, finalnet),
]


@pytest.mark.parametrize(("name", "options", "formula"), FORMULAS)
@torch.no_grad()
def test_a_network_is_its_formula(name, options, formula):
    kind = model_class(name)
    net = randomised(kind.architecture(SPACE, kind.options_type(**{"dim": DIM, "hidden": (6, 4)} | options)))
    expected = [formula(net, ids, net.embedding.table.weight[ids]) for ids in torch.from_numpy(IDS).long()]
    np.testing.assert_allclose(net(batch_of(IDS)), expected, rtol=1e-4, atol=1e-5)


@torch.no_grad()
def test_a_network_is_a_torch_module_that_can_be_copied_and_sent_to_a_worker():
    cloudpickle = pytest.importorskip("ray.cloudpickle")
    kind = model_class("dcnv2")
    net = randomised(kind.architecture(SPACE, kind.options_type(dim=DIM, hidden=(6,))))
    for twin in (copy.deepcopy(net), cloudpickle.loads(cloudpickle.dumps(net))):
        assert isinstance(twin, nn.Module) and isinstance(twin, kind.architecture)
        assert torch.equal(twin(batch_of(IDS)), net(batch_of(IDS)))


@pytest.mark.parametrize("pooling", ["weight", "attention"])
@torch.no_grad()
def test_lists_pool_by_weight_or_attention(pooling):
    embedding = randomised(Embedding(Space(20, (), ("tags",), 1), adcast.nn.NetworkOptions(dim=DIM, pooling=pooling)))
    bags = Ragged.of(np.array([1, 5, 7, 2], np.int32), np.array([0.5, 0.3, 0.2, 1], np.float32), np.array([[3], [1]]))
    vectors, weights = embedding.table.weight[[1, 5, 7]], torch.tensor([0.5, 0.3, 0.2])
    if embedding.attention:
        weights = (weights.log() + embedding.attention(vectors)[:, 0]).softmax(0)
    pooled = embedding(batch_of(np.empty((2, 0), np.int32), bags))[:, 0]
    np.testing.assert_allclose(pooled, torch.stack((weights @ vectors, embedding.table.weight[2])), atol=1e-6)


@adcast.nn.network("tests-product")
class Product(nn.Module):
    def __init__(self, space, options):
        super().__init__()
        self.embedding = adcast.nn.Embedding(space, options)
        self.out = nn.Linear(self.embedding.width, 1)

    def forward(self, batch):
        return 10 * self.out(self.embedding(batch).flatten(1))[:, 0]


def test_ones_own_module_trains_saves_and_loads(tmp_path):
    model = train(click_log(), "tests-product")
    model.save(tmp_path / "m")
    assert_near_the_truth(adcast.load(tmp_path / "m"))


@pytest.mark.parametrize(
    "options",
    [
        {"numbers": "scaled"},
        {"numbers": "memory", "temperature": 1.0},
        {"start_from": "ffm", "dim": 4},
        {"max_length": 2, "pooling": "attention"},
    ],
)
def test_embedding_options_learn(options):
    assert_near_the_truth(train(click_log(), "deepfm", refit=False, **options))


@pytest.mark.parametrize("model", ["mlp", "lightgbm", "xgboost", "auto"])
def test_a_quantile_is_covered(model):
    log = click_log(3000).with_columns(click=pl.col("truth") + np.random.default_rng(0).exponential(size=3000))
    fitted = train(log.head(2000), model, objective="quantile", quantile=0.8, refit=False)
    assert fitted.evaluate(log.tail(1000))["coverage"] == pytest.approx(0.8, abs=0.08)


def test_gates_follow_the_names_of_columns():
    choices = train(click_log(300).rename({"noise": "user_kind"}), "finalmlp", epochs=1).record.choices
    assert choices == ["finalmlp's gates read (user_kind) and (ad)"]
    sideless = click_log(300).rename({"ad": "colour"})
    assert train(sideless, "finalmlp", epochs=1).record.choices == []


@torch.no_grad()
def test_din_is_its_formula():
    histories = (("of c", "c"), ("of a", "a"))
    space = dataclasses.replace(SPACE, bag_fields=("of c", "tags", "of a"), list_count=3, histories=histories)
    kind, random = model_class("din"), np.random.default_rng(0)
    net = randomised(kind.architecture(space, kind.options_type(dim=DIM, hidden=(6,), attention=5)))
    lengths = random.integers(1, 4, size=(len(IDS), 3))
    bags = Ragged.of(
        random.integers(20, size=lengths.sum(), dtype=np.int32), random.random(lengths.sum(), np.float32), lengths
    )
    table, unit = net.embedding.table.weight, net.embedding.unit

    def pooled(cell, q=None, output=0):
        def a(e):
            return (
                1
                if q is None
                else 2 * affine(unit[2], affine(unit[0], torch.cat((q, e, q * e))).relu())[output].sigmoid()
            )

        own = range(*bags.offsets[cell : cell + 2])
        return sum(float(bags.weights[i]) * a(table[bags.values[i]]) * table[bags.values[i]] for i in own)

    def formula(row):
        e = table[IDS[row]]
        of_c, tags, of_a = pooled(3 * row, e[2]), pooled(3 * row + 1), pooled(3 * row + 2, e[0], 1)
        return deep(net.deep, torch.stack((*e, of_c, tags, of_a, e[2] * of_c, e[0] * of_a)))

    np.testing.assert_allclose(net(batch_of(IDS, bags)), [*map(formula, range(len(IDS)))], atol=1e-5)


@pytest.mark.parametrize("funnel", [True, False])
@torch.no_grad()
def test_mmoe_is_its_formula_for_each_label(funnel):
    heads = (
        Head("click", start=-1),
        Head("buy", start=-2, follows=0),
        Head("again", follows=1),
        Head("sum", "regression"),
    )
    kind = model_class("mmoe")
    options = kind.options_type(dim=DIM, hidden=(6, 4), tower=(5,), experts=3, funnel=funnel)
    net = randomised(kind.architecture(dataclasses.replace(SPACE, heads=heads), options))

    def formula(e):
        experts = torch.stack([mlp(expert, e) for expert in net.experts])
        click, buy, again, amount = (
            deep(tower, affine(gate, e).softmax(0) @ experts) for gate, tower in zip(net.gates, net.towers, strict=True)
        )
        if funnel:
            chances = torch.stack((click - 1, buy - 2, again)).sigmoid().cumprod(0)
            return [*chances.logit(), amount]
        starts = torch.tensor([-1.0, -2, 0]).sigmoid().cumprod(0).logit()
        return [*torch.stack((click, buy, again)) + starts, amount]

    expected = [formula(net.embedding.table.weight[ids].flatten()) for ids in torch.from_numpy(IDS).long()]
    np.testing.assert_allclose(net(batch_of(IDS)), expected, rtol=1e-4, atol=1e-5)
