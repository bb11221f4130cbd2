"""One file for each stage. `__main__.py` lists them in their order."""
