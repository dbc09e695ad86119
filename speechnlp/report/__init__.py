"""The result of an experiment, as text, a page and a folder. It knows no experiment."""
