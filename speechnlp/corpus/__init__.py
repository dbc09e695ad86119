"""Running any function over the recordings below a folder, and taking means over speakers."""
