"""Lift and uplift: what a randomised test says that ads changed, and for whom. `lift.py` has the steps in order."""
