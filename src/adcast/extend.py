"""For writing a feature of one's own. See docs/features.md."""

from adcast.core.rows import Layout, Rows
from adcast.core.saved import saved_by_user as saved
from adcast.features.base import Added, Feature

__all__ = ["Added", "Feature", "Layout", "Rows", "saved"]
