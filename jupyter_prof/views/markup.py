"""Pieces of HTML that the still report and the comparison share."""

from html import escape

NO_MATH = "tex2jax_ignore mathjax_ignore"
"""Classes that keep MathJax from reading `$…$` in a name as a formula."""


def code_markup(text: str) -> str:
    return f'<code style="background-color:transparent;padding:0">{escape(text)}</code>'


def swatch(colour: str) -> str:
    return f'<span style="color:{colour}">■</span> '
