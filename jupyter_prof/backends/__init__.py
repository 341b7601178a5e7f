"""One module for each tool, beside what the two engines share."""
