"""A planner's questions: plans, budgets, other measures, totals and targets."""
