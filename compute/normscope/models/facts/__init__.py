"""What is known of a model, as plain data that all other groups share."""
