"""The host-side builder: the level loop and the stopping rules. It knows no device."""
