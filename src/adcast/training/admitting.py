"""Before an update: what further rows change in a model's limits, and the scale of their weights."""

from dataclasses import replace

from adcast.data.dataset import Dataset
from adcast.scoring.model import TrainedModel
from adcast.scoring.outcomes import Outcome
from adcast.scoring.row_weights import as_in_training
from adcast.training.outcomes.funnel import without_broken_order


def admitted(model: TrainedModel, dataset: Dataset) -> tuple[TrainedModel, Dataset]:
    """A model whose ranges and funnel allow the rows' labels, and the rows with weights on the model's scale."""

    def allowing(place: int, outcome: Outcome) -> Outcome:
        own = dataset.for_label(place)
        calibration = outcome.scorer.calibration.widened(own.labels[own.weights > 0])
        outcome = replace(outcome, scorer=replace(outcome.scorer, calibration=calibration))
        return without_broken_order(outcome, place, dataset)

    outcomes = [allowing(*each) for each in enumerate(model.outcomes)]
    return model.with_outcomes(outcomes), as_in_training(dataset, model.outcomes[0].standardisation)
