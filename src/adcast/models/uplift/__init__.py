"""The models that meta-learners of uplift are made of, beside trees."""
