"""Figures as people read them, to three digits."""

_SCALES = {
    "seconds": ((1, "s"), (1e-3, "ms")),
    "bytes": ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")),
    "ratio": ((1, "x"),),
}


def readable(value: float, unit: str) -> str:
    scales = _SCALES[unit]
    size, name = next((scale for scale in scales if abs(value) >= scale[0]), scales[-1])
    return f"{float(f'{value / size:.3g}'):,.10g} {name}"
