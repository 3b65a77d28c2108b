"""The `adcast` command. Its modules import the rest only when a command runs."""
