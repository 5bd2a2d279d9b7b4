"""Reads an application, without running it, and translates it to typed IR."""
