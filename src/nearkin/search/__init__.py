"""Vectors to neighbours, exactly."""

from nearkin.search.index import Index, Neighbors, Pairs, distance, identical_rows

__all__ = ["Index", "Neighbors", "Pairs", "distance", "identical_rows"]
