"""Lookalike audiences: a recipe over the click features and models."""
