"""The Workers of training whose rows stay on the cluster. Teams fit on those; the driver's samples are its own work."""

from collections.abc import Callable

from adcast.cluster.shares import Shares
from adcast.cluster.teams import Job, as_tasks, together
from adcast.core.arrays import Ids
from adcast.core.compute.workers import Workers
from adcast.models.base import Model, Task
from adcast.models.neural.model import Network


class Spreading(Workers):
    def fit(self, model: Model, task: Task) -> None:
        _change(model, task, lambda own: model.fit(own))

    def update(self, model: Model, task: Task, origins: Ids) -> None:
        _change(model, task, lambda own: model.update(own, origins))


def _change(model: Model, task: Task, change: Callable[[Task], None]) -> None:
    """Each worker makes the change to its own copy of the model, and the driver's becomes the first worker's."""
    if not isinstance(task.train, Shares):
        change(task)
        return

    def work(own: Task) -> Model:
        change(own)
        return model

    changed = together(work, task, _launcher_for(model))
    vars(model).clear()
    vars(model).update(vars(changed))


def _launcher_for(model: Model) -> Callable[[Job], None]:
    if not isinstance(model, Network):
        return as_tasks
    from adcast.cluster.networks import under_ray_train  # it imports PyTorch

    return under_ray_train
