"""Made-up logs whose truth is known."""
