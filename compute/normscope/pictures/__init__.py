"""Arrays as pictures: what the window shows, made without Qt and at the size of the screen."""
