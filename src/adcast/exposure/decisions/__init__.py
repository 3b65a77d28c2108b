"""A planner's decisions, made on the forecaster: split a budget, keep its pace, reach a target, see what broke."""
