"""The drawing of an operator graph. The report and the SVG show the same sheets."""
