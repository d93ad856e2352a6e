"""Known rows on a Dask cluster. It is imported only when a Dask frame or a cluster is given.

fitting    a fit that learns from a sample, and leaves the known rows on the workers
sampling   the table's partitions, and the rows of them that the fit needs
shard      some of those rows, as an ordinary model
asking     questions put to every shard, and what they find merged
model      the model that asks them
"""
