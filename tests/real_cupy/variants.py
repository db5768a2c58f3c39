from gputree.backends.cuda.sources import Source


def variants(directory):
    """Every distinct compilation of a directory's kernel files, by a name to show."""
    found = {}
    for path in sorted(directory.glob("*.cu")):
        found[path.name] = Source(path)
        if found[path.name].has_variants:
            found[f"{path.name}:counting"] = Source(path, counting=True)
    return found
