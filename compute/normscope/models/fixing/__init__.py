"""Writing fixes: planning one, checking it, and the code that it consists of."""
