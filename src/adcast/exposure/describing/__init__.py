"""From plans and their history to numbers: what was known on the day, and how exposure moves with the bid."""
