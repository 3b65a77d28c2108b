"""The forecaster: any daily measure, fitted and calibrated from rolling forecast origins."""
