"""The window and the command line of normscope. Nothing in this package is public."""
