"""The child process that runs the engine, and the objects that live in it."""
