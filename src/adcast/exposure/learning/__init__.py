"""From described plans to a distribution of exposure: the learners, and the steps that fit them."""
