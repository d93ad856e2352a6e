"""Vectors to neighbours, exactly. docs/search.md explains the design.

index      the public face: checks arguments, and holds the rows in parts
part       picks a route through one part: plain, tree, cells or sparse, over groups if rows repeat
shortcuts  answers a small search in one compiled call; fresh does so for wide rows
thrift     says when a quicker kernel is worth loading, or compiling
gaps       the search of rows with missing values, for scikit-learn's `nan_euclidean`
mapped     cuts a large memory map into parts, and keeps what is built for them on disk
shards     the same index, with its rows on Dask's workers
asking     puts chunks of queries to the routes, in threads
shortlist  what routes offer rows to: the one (distance, row) order, and the one merge
exact      the one function of each metric. Routes only decide which rows it need not be run on
"""

from nearkin.search.closest import Pairs
from nearkin.search.identical import identical_rows
from nearkin.search.index import Index, Neighbors, distance
from nearkin.search.merging import nearest_of

__all__ = ["Index", "Neighbors", "Pairs", "distance", "identical_rows", "nearest_of"]
