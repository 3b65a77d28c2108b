"""Daily reports, as ad platforms export them."""
