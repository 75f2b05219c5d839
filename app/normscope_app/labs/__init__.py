"""The labs: each wires its controls to the session, and the worker to its views."""
