"""Two blocks of factorised layers, one behind a gate; each also learns from their mean (Zhu et al., 2023)."""

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch, Space
from adcast.models.neural.embedding import Embedding
from adcast.models.neural.layers import Activation, Logit, Residual
from adcast.models.neural.options import NetworkOptions
from adcast.models.neural.trainer import Loss


class Factorised(nn.Module):
    """A linear map cut in halves (a, b), giving (a, a * b)."""

    def __init__(self, inputs: int, half: int) -> None:
        super().__init__()
        self.map = nn.Linear(inputs, 2 * half)

    def forward(self, x: Tensor) -> Tensor:
        a, b = self.map(x).chunk(2, dim=1)
        return torch.cat((a, a * b), dim=1)


def block(inputs: int, options: NetworkOptions) -> nn.Sequential:
    layers = nn.Sequential(nn.Flatten())
    for width in options.hidden:
        half = (width + 1) // 2
        layers.extend([Factorised(inputs, half), Activation(2 * half, options)])
        inputs = 2 * half
        if options.residual:
            layers.append(Residual(inputs, options))
    return layers.append(Logit(inputs))


class FinalNet(nn.Module):
    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__()
        self.embedding = Embedding(space, options)
        self.gate = nn.Linear(self.embedding.fields, self.embedding.fields)
        nn.init.zeros_(self.gate.weight)
        nn.init.ones_(self.gate.bias)
        self.gated = block(2 * self.embedding.width, options)
        self.plain = block(self.embedding.width, options)

    def blocks(self, batch: Batch) -> Tensor:
        """(2, rows): each block's logits."""
        vectors = self.embedding(batch)
        gated = torch.cat((vectors, vectors * self.gate(vectors.transpose(1, 2)).transpose(1, 2)), dim=1)
        return torch.stack((self.gated(gated), self.plain(vectors)))

    def forward(self, batch: Batch) -> Tensor:
        return self.blocks(batch).mean(dim=0)

    def loss(self, batch: Batch, task_loss: Loss, epoch: int) -> Tensor:
        blocks = self.blocks(batch)
        joint = blocks.mean(dim=0)
        return task_loss(joint) + sum(task_loss(scores, teacher=joint.detach()) for scores in blocks)
