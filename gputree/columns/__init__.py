"""Arrays and tables to one numeric matrix, and the records that say what its numbers stand for."""
