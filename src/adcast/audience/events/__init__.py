"""Learning from events: what a table of them holds, and how much of it came before each seed became a customer."""
