"""Which variants a kernel gets, and the source and the guards of each."""
