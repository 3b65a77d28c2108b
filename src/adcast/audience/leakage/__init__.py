"""Leakage in an audience: whatever shows that someone is a customer already, and not who is likely to become one."""
