"""What long work needs: a way to stop it, a progress bar, and a memory of recent results."""
