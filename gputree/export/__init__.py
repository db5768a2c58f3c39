"""Explanations and exports of a `Record`. Nothing here knows an estimator or a device."""
