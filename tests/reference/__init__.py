"""A brute-force check of CART trees. It imports nothing from gputree."""
