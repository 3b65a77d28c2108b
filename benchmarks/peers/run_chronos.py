"""The pretrained Chronos-2, with no fitting, on each series of an .npz file."""

import json
import sys

import numpy as np
import torch
from chronos import Chronos2Pipeline

arguments = json.loads(sys.argv[1])
series = [torch.tensor(values, dtype=torch.float32) for values in np.load(arguments["path"]).values()]
pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
quantiles, _ = pipeline.predict_quantiles(series, arguments["days"], [0.1, 0.5, 0.9], batch_size=16)
print(json.dumps({"quantiles": [own[0].tolist() for own in quantiles]}))
