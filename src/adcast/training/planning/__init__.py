"""Which features to make and which models to try. Start at `plans.choose_plan`."""
