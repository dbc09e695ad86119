"""Signal front end: framing, normalisation, delay embedding, pitch, activity and segments."""
