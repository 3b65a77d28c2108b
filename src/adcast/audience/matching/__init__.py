"""Finding a list's people among the users, however either spells them."""
