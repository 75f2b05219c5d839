"""The method `merge`: joining regions, and moving their borders."""
