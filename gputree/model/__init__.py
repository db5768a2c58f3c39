"""A fitted model as plain NumPy data: the tree, its columns and pruning."""
