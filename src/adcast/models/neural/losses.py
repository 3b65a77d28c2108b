"""What a network's scores are trained against."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from adcast.core.rows import Batch
from adcast.core.schema import Objective
from adcast.models.base import Task


def loss_for(task: Task, batch: Batch, bias: float, device: torch.device) -> Callable[..., Tensor]:
    """A function from the batch's scores, less `bias`, to their mean loss."""
    label, weight = (torch.from_numpy(part).to(device) for part in (batch.label, batch.weight))

    def of_several_labels(scores: Tensor) -> Tensor:
        columns = zip(task.space.heads, scores.float().T, label.T, weight.T, strict=True)
        return torch.stack([_loss(head.objective, head.quantile, *own) for head, *own in columns]).mean()

    def of_one_label(scores: Tensor, teacher: Tensor | None = None) -> Tensor:
        """Against the labels, or against a teacher's scores."""
        scores = scores.float() + bias
        if teacher is None:
            return _loss(task.objective, task.quantile, scores, label, weight)
        if task.objective == "binary":
            return _loss("binary", task.quantile, scores, (teacher + bias).sigmoid(), weight)
        return _loss("regression", task.quantile, scores, teacher + bias, weight)

    return of_several_labels if task.space.heads else of_one_label


def _loss(objective: Objective, quantile: float, scores: Tensor, label: Tensor, weight: Tensor) -> Tensor:
    if objective == "binary":
        return nn.functional.binary_cross_entropy_with_logits(scores, label, weight)
    error = label - scores
    each = error.square() if objective == "regression" else torch.maximum(quantile * error, (quantile - 1) * error)
    return (each * weight).mean()
