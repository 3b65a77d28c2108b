"""What comes in and goes out: locations, atomic writes, the model file, TOML options and progress."""
