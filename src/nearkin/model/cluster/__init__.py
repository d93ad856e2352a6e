"""Tables on a Dask cluster. It is imported only when a Dask frame or a cluster is given.

mapping    new rows, answered on the workers: a Dask frame's partitions, or a long file's pieces
fitting    a fit that learns from a sample, and leaves the known rows on the workers
shard      some of those rows, as an ordinary model
model      the model that asks all the shards, and merges what they find
"""
