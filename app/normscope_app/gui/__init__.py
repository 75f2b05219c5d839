"""All of Qt. It runs on the GUI thread, and leaves whatever grows with the data to a job."""
