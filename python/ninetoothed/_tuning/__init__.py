"""Tuning that ships: what may be tuned, the file of winners, and operators that hold them."""
