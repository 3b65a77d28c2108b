def models_for(o):
    return ("lightgbm", "ffm", "lr", "finalmlp")


def folds_for(d):
    return 5
