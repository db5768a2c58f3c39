"""The NumPy backend: one step a file, vectorised over the frontier."""
