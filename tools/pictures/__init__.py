"""The pictures that `make screenshots` draws."""
