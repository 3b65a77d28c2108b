"""FuxiCTR's layers, loader and training step, on ids that are already encoded."""

import itertools
import json
import sys
import tempfile
import time

import torch
from fuxictr.features import FeatureMap
from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader
from fuxictr.pytorch.layers import FactorizationMachine, FeatureEmbedding, MLP_Block
from fuxictr.pytorch.models import BaseModel
from model_zoo.LongCTR.FinalMLP.FinalMLP import FeatureSelection, InteractionAggregation

job = json.loads(sys.argv[1])
options, features = job["options"], FeatureMap("simulated", "")
features.features.update(
    {name: {"type": "categorical", "source": "", "vocab_size": size} for name, size in job["sizes"].items()}
)
features.labels, features.num_fields = ["label"], len(job["sizes"])
features.set_column_index()
dim, width = options["dim"], options["dim"] * features.num_fields


def mlp(suffix: str, output: int | None = None) -> MLP_Block:
    layers, dropout = options["hidden" + suffix], options["dropout" + suffix]
    return MLP_Block(width, layers, output_dim=output, dropout_rates=dropout, batch_norm=True)


class Peer(BaseModel):
    def __init__(self) -> None:
        super().__init__(
            features, embedding_regularizer=options["l2"], verbose=0, model_root=tempfile.gettempdir(), metrics=[]
        )
        self.embedding = FeatureEmbedding(features, dim)
        if options["model"] == "deepfm":
            self.fm, self.first = FactorizationMachine(features), mlp("", 1)
        else:
            self.gates = FeatureSelection(
                features, width, dim, [options["gate_width"]], options["context"], options["context2"]
            )
            self.first, self.second = mlp(""), mlp("2")
            self.fusion = InteractionAggregation(options["hidden"][-1], options["hidden2"][-1], 1, options["heads"])
        self.compile("adam", "binary_crossentropy", options["learning_rate"])
        self.reset_parameters()
        self._max_gradient_norm = 10.0

    def forward(self, batch: dict) -> dict:
        inputs = self.get_inputs(batch)
        vectors = self.embedding(inputs)
        if options["model"] == "deepfm":
            logits = self.fm(inputs, vectors) + self.first(vectors.flatten(1))
        else:
            first, second = self.gates(inputs, vectors.flatten(1))
            logits = self.fusion(self.first(first), self.second(second))
        return {"y_pred": logits.sigmoid()}


torch.set_num_threads(job["threads"])
model, batches = Peer().train(), iter(NpzDataLoader(features, job["data"], options["batch_size"], True, num_workers=0))
for batch in itertools.islice(batches, 3):
    model.train_step(batch)
started = time.perf_counter()
for batch in itertools.islice(batches, job["steps"]):
    model.train_step(batch)
print(json.dumps({"rows_per_second": job["steps"] * options["batch_size"] / (time.perf_counter() - started)}))
