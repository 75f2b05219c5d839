"""What runs on the worker thread. A job takes data and yields data. No Qt here."""
