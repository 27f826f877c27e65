"""The demos that `demos/run` starts. `show` and `figures` are what they share."""
