"""The options of training. `settings.read_settings` validates them, once, before any data is read."""
