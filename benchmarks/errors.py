"""The ways in which a figure can be lacking."""


class NotRun(Exception):
    """The case does not apply here: a library, a file or a GPU is absent."""


class TooSlow(NotRun):
    """A peer was stopped, since it took longer than its case allows."""


class Failed(Exception):
    """The case raised, died or ran out of time."""
