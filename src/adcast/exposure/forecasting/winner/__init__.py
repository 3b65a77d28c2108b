"""What a log adds to the ensemble: the features, network and vectors of the winner of Tencent's 2019 contest."""
