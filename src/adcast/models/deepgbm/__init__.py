"""DeepGBM: trees distilled into a network, beside a network over ids. `model.py` has the whole idea."""
