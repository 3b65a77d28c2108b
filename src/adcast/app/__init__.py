"""The workspace in the browser: a folder of the user's files, and commands that are run on them."""
