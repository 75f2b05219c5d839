"""Taking inputs: arrays, texts, pictures and sounds, and the function that builds a model."""
