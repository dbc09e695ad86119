"""One module for each command, with its public function, rows, summary text and figures."""
