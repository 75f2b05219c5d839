"""Small networks that differ only in their normalization, and learn side by side."""
