"""What a launch needs, as data: the source of a kernel, its arguments, its guards and its grid."""
