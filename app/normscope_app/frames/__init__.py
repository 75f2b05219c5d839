"""What the worker thread makes for the window: frames that are ready to paint. No Qt here."""
