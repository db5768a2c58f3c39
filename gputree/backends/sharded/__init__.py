"""A backend made of backends, for rows that are streamed past a device or spread over workers.

While nodes are large, every shard takes each step on its own rows and the results are merged. A node whose
rows fit in one place is set aside; at the end those rows are moved, once, and its subtree is finished there.
"""
