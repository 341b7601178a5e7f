"""One module or package for each tool. What they have in common is in `shared`."""
