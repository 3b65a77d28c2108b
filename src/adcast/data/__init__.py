"""Raw files, frames and dicts to Rows."""
