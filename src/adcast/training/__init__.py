"""From labelled rows to a model. Start at `train` in `steps.py`."""
