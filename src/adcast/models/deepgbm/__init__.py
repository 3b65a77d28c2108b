"""DeepGBM (Ke et al., 2019): trees distilled into a network, beside a network over ids."""
