"""From the source of an application to a kernel body."""
