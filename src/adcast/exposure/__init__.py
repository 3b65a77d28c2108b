"""Exposure forecasts: how many impressions will this ad get, at each bid?"""

from adcast.exposure.backtesting import backtest
from adcast.exposure.fitting import fit
from adcast.exposure.forecaster import Forecaster, load

__all__ = ["Forecaster", "backtest", "fit", "load"]
