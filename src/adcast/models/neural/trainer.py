"""The one trainer: losses, Adam for layers, sparse steps for tables, learning-rate decay and early stopping."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from adcast.core.arrays import Array, Floats
from adcast.core.io.progress import progress
from adcast.core.rows import Batch
from adcast.core.schema import Objective
from adcast.models.base import Task
from adcast.models.neural.data_parallel import all_reduce_gradients, epoch_in_step, in_step
from adcast.models.neural.hardware import random_states, set_random_states, uses_bfloat16
from adcast.models.neural.options import NetworkOptions
from adcast.models.neural.table import EmbeddingTable, Pace
from adcast.models.stopping import Stopping

Loss = Callable[..., Tensor]

_EPOCHS_WITH_STOPPING, _EPOCHS_WITHOUT = 100, 2
_LONGEST_GRADIENT = 10.0  # far above the usual, so it only stops a step that would diverge
_SCORING_ROWS = 2048  # at a time, so that activations stay in the cache
_FEWEST_FOR_BATCH_NORM = 8  # fewer rows have no statistics worth the name


def scores_of(network: nn.Module, batch: Batch, bias: float) -> Floats:
    """In float32, from a network in evaluation mode."""
    if not len(batch):
        return np.empty(0, np.float32)
    with torch.inference_mode():
        parts = [batch] if len(batch) <= _SCORING_ROWS else batch.chunks(_SCORING_ROWS)
        return np.concatenate([network(part).cpu().numpy() for part in parts]) + np.float32(bias)


class Trainer:
    """A network maps a Batch to raw scores, less `bias`.

    One with a loss of its own defines `loss(batch, task_loss, epoch)`, where `task_loss` takes its scores.
    """

    def __init__(self, network: nn.Module, options: NetworkOptions, task: Task, bias: float) -> None:
        options, task = in_step(options, task)
        self.device = torch.device(options.device)
        self.network = network.to(self.device)
        self.options = options
        self.task = task
        self.bias = bias
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.adam = torch.optim.Adam([{"params": self.parameters}], options.learning_rate, fused=True)
        self.tables = [module for module in network.modules() if isinstance(module, EmbeddingTable)]
        self.pace = Pace(options.learning_rate, options.l2 or 0.0)
        self.bfloat16 = uses_bfloat16(options)
        self._gently = False
        self._share_done = 0.0  # of the latest epoch's rows

    def fit(self, history: list[dict[str, float]]) -> None:
        options, task = self.options, self.task
        stage = type(self.network).__name__
        stopping = Stopping(task, history)
        best = None  # a snapshot of the best epoch
        lowered = False  # whether the learning rate has been
        waited = 0  # epochs with no gain
        if earlier := task.checkpoints.load(stage):
            current, best, lowered, waited, self.pace.rate, history[:], states = earlier
            self.restore(current)
            set_random_states(self.device, states)

        def checkpoint() -> tuple[Any, ...]:
            return self.snapshot(), best, lowered, waited, self.pace.rate, history, random_states(self.device)

        epochs = options.epochs or (_EPOCHS_WITHOUT if task.valid is None else _EPOCHS_WITH_STOPPING)
        for epoch in range(len(history) + 1, epochs + 1):
            with progress(f"epoch {epoch}", len(task.train)) as advance:
                loss = self.learn(self.batches(epoch, advance), epoch)
            if stopping.record(epoch, loss, self._validation_scores()):
                best, waited = (None if task.valid is None else self.snapshot()), 0
            else:
                waited += 1
            history[-1]["learning_rate"] = self.pace.rate
            finished = epoch == epochs or bool(lowered and waited)
            if self._share_done < 1 or (not finished and task.out_of_time):
                history[-1]["cut_short_after"] = epoch - 1 + self._share_done
                break
            if lowered and waited:
                break
            if waited >= options.patience and best is not None:
                lowered, waited = True, 0
                self.restore(best)
                self.pace.rate *= options.decay
            elif epoch in options.decay_after:
                self.pace.rate *= options.decay
            task.checkpoints.offer(stage, checkpoint)
        if stopping.since_best and best is not None:
            self.restore(best)

    def go_gently(self) -> None:
        """For a few rows, which may all be one ad's, whose effect a batch's own statistics would hide.

        Batch norm keeps its statistics, and there is no momentum, which would pass most of the effect on to later rows.
        """
        self._gently = True
        layers = self.adam.param_groups[0]
        layers["betas"] = 0.0, layers["betas"][1]

    def _validation_scores(self) -> Floats | None:
        return None if self.task.valid is None else scores_of(self.network, self.task.valid, self.bias)

    def batches(self, epoch: int, advance: Callable[[int], None] = lambda rows: None) -> Iterator[Batch]:
        done = 0
        for chunk in self.task.shuffled(epoch):
            rows = chunk()
            for part in np.array_split(rows, max(1, round(len(rows) / (self.options.batch_size or len(rows))))):
                yield self.task.train.take(part)
                advance(len(part))
                done += len(part)
                self._share_done = done / len(self.task.train)
                if self.task.out_of_time:
                    return

    def learn(self, batches: Iterable[Batch], epoch: int = 1) -> float:
        """Take a step on each batch, and return the mean loss. The network is left ready to score."""
        self.network.train()
        self.adam.param_groups[0]["lr"] = self.pace.rate
        for table in self.tables:
            table.begin(self.pace)
        with epoch_in_step(self.network, self.task, epoch):
            losses = [self._step(batch, epoch) for batch in batches]
        for table in self.tables:
            table.settle()
        self.network.eval()
        return self.task.team.mean(float(torch.stack(losses).mean()), self.task.train.weight)

    def _step(self, batch: Batch, epoch: int) -> Tensor:
        if self._gently or len(batch) < _FEWEST_FOR_BATCH_NORM:
            for module in self.network.modules():
                module.training &= not isinstance(module, nn.BatchNorm1d)
        network: Any = self.network
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            task_loss = loss_for(self.task, batch, self.bias, self.device)
            loss: Tensor = (
                network.loss(batch, task_loss, epoch) if hasattr(network, "loss") else task_loss(network(batch))
            )
        self.adam.zero_grad()
        loss.backward()
        all_reduce_gradients(self.parameters, self.tables, self.task.team)
        nn.utils.clip_grad_norm_(self.parameters, _LONGEST_GRADIENT, foreach=True)
        self.adam.step()
        self.pace.steps += 1
        for table in self.tables:
            table.step()
        return loss.detach()

    def state(self) -> dict[str, Array]:
        """Adam's moments. The tables hold their own."""
        states = self.adam.state_dict()["state"].items()
        return {f"{place}.{name}": value.cpu().numpy() for place, state in states for name, value in state.items()}

    def resume(self, state: dict[str, Array], steps: int) -> None:
        states: dict[int, dict[str, Tensor]] = {}
        for key, array in state.items():
            place, name = key.split(".")
            states.setdefault(int(place), {})[name] = torch.tensor(array)
        self.adam.load_state_dict(self.adam.state_dict() | {"state": states})
        self.pace.steps = steps

    def snapshot(self) -> Any:
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        return copy.deepcopy((weights, self.state(), self.pace.steps))

    def restore(self, snapshot: Any) -> None:
        self.network.load_state_dict({name: torch.from_numpy(array) for name, array in snapshot[0].items()})
        self.resume(*snapshot[1:])


def loss_for(task: Task, batch: Batch, bias: float, device: torch.device) -> Loss:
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
