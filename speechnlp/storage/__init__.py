"""Model files, fingerprints of their training audio, and the writer of output directories."""
