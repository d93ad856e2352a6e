"""Typed columns to vectors.

After this step a table's distance, learned or not, is a plain vector metric, so one search serves every job. A space
also knows which coordinates each column owns, which is how a distance is shared out among the columns.
"""

from nearkin.space.base import Array, Metric, Points, Space
from nearkin.space.columns import Column
from nearkin.space.fixed import FixedSpace
from nearkin.space.kinds import choose_columns
from nearkin.space.learned import LearnedSpace

__all__ = ["Array", "Column", "FixedSpace", "LearnedSpace", "Metric", "Points", "Space", "choose_columns"]
