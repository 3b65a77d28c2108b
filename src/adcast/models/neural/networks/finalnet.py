"""FinalNet: two blocks whose layers multiply their own units, so the order of interactions doubles with each.

    layer(x) = (a, a * b),  where (a, b) = W x + c
    logit    = (block_1(E, E * gate(E)) + block_2(E)) / 2

Each block also learns from the joint logit, as a student from its teacher.

Shapes: E is (rows, fields, dim), and the gate is a (fields, fields) linear map. Layers have the widths in `hidden`.
Source: Zhu et al., 2023, "FINAL: Factorized Interaction Layer for CTR Prediction".
"""

from collections.abc import Callable

from adcast.core.rows import Batch, Space
from adcast.models.neural.deferred import Module, Tensor, layers, nn, torch
from adcast.models.neural.model import saved_network
from adcast.models.neural.options import NetworkOptions


class Factorised(Module):
    """A linear map cut in halves (a, b), giving (a, a * b)."""

    def __init__(self, inputs: int, half: int) -> None:
        super().__init__()
        self.map = nn.Linear(inputs, 2 * half)

    def forward(self, x: Tensor) -> Tensor:
        a, b = self.map(x).chunk(2, dim=1)
        return torch.cat((a, a * b), dim=1)


def block(inputs: int, options: NetworkOptions) -> Module:
    stack = nn.Sequential(nn.Flatten())
    for width in options.hidden:
        half = (width + 1) // 2
        stack.extend([Factorised(inputs, half), layers.Activation(2 * half, options)])
        inputs = 2 * half
        if options.residual:
            stack.append(layers.Residual(inputs, options))
    return stack.append(layers.Logit(inputs))


@saved_network("finalnet")
class FinalNet(Module):
    def __init__(self, space: Space, options: NetworkOptions) -> None:
        super().__init__()
        self.embedding = layers.Embedding(space, options)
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

    def loss(self, batch: Batch, task_loss: Callable[..., Tensor], epoch: int) -> Tensor:
        blocks = self.blocks(batch)
        joint = blocks.mean(dim=0)
        return task_loss(joint) + sum(task_loss(scores, teacher=joint.detach()) for scores in blocks)
