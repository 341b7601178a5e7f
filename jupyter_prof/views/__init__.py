"""The forms of a report: text, HTML, the widget and plotly figures."""
