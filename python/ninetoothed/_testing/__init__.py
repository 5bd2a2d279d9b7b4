"""Checking a built operator against its reference, for `ninetoothed_add_test`."""
