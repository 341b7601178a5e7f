"""A graph as one SVG picture: the whole, and under it the sheet of each box that opens."""

from html import escape

from jupyter_prof.model.graph import Graph
from jupyter_prof.views.graph.captions import extent, width_of
from jupyter_prof.views.graph.sheets import MOST_SHEETS, PADDING, Arrow, Box, Kind, Sheet, draw
from jupyter_prof.views.labels import place_of, printable

TITLE_HEIGHT, SHEET_GAP, USUAL_WIDTH = 30, 24, 1000
FAINT, RULE = "#5f6770", "#8d949c"
FILLS: dict[Kind, str] = {
    "op": "#e3eef7",
    "block": "#dde1e6",
    "repeat": "#dde1e6",
    "input": "#c9eddf",
    "parameter": "#fbebc4",
    "outside": "#fff",
}
_NOT_IN_XML = {0xFFFE: "\\ufffe", 0xFFFF: "\\uffff"}


def _text(text: str) -> str:
    return escape(text).translate(_NOT_IN_XML)


def picture(graph: Graph, most_sheets: int = MOST_SHEETS) -> str:
    sheets = draw(graph, most_sheets)
    closed = sum(box.kind in ("block", "repeat") and box.sheet < 0 for sheet in sheets for box in sheet.boxes)
    titles = [f"Operator graph: {extent(graph)}" + f" · {closed:,} inner blocks are not drawn" * bool(closed)]
    for sheet in sheets[1:]:
        outer = f" in {sheets[sheet.outer].title}" if sheet.outer else ""
        titles.append(sheet.title + outer + f" · first of {sheet.copies:,}, times of all" * (sheet.copies > 1))
    parts, x, y, width, height = [], 0, 0, 0, 0
    for index, (sheet, title) in enumerate(zip(sheets, titles, strict=True)):
        title += f" · {sheet.left_out:,} arrows are not drawn" * bool(sheet.left_out)
        own_width = max(sheet.width, width_of(title) + 20)
        if x and x + own_width > USUAL_WIDTH:
            x, y = 0, height + SHEET_GAP
        shapes = "".join([*map(_arrow, sheet.arrows), *(_box(box, graph) for box in sheet.boxes)])
        parts.append(_sheet(index, (x, y, own_width), sheet, title, shapes))
        width, height = max(width, x + own_width), max(height, y + TITLE_HEIGHT + sheet.height)
        x += own_width + SHEET_GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="Menlo,Consolas,DejaVu Sans Mono,monospace" font-size="11" fill="#1c1e21">'
        '<marker id="jupyter-prof-head" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" '
        f'orient="auto"><path d="M0 0L6 3L0 6z" fill="{RULE}"/></marker>'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>\n'
    )


def _sheet(index: int, frame: tuple[int, int, int], sheet: Sheet, title: str, shapes: str) -> str:
    x, y, width = frame
    return (
        f'<g id="sheet-{index}" transform="translate({x} {y})">\n'
        f'<rect x="0.5" y="0.5" width="{width - 1}" height="{TITLE_HEIGHT + sheet.height - 1}" rx="4" fill="none" '
        f'stroke="#dfe2e6"/><text x="10" y="19" font-weight="bold">{_text(title)}</text>\n'
        f'<g transform="translate({(width - sheet.width) // 2} {TITLE_HEIGHT})">\n{shapes}</g></g>\n'
    )


def _arrow(arrow: Arrow) -> str:
    dashes = ' stroke-dasharray="3 3"' * arrow.is_saved
    label = f'<text x="{arrow.x}" y="{arrow.y}" font-size="9" fill="{FAINT}">{_text(arrow.label)}</text>'
    return (
        f"<g><title>{_text(chr(10).join(arrow.details))}</title>"
        f'<path d="{arrow.path}" fill="none" stroke="{RULE}"{dashes} marker-end="url(#jupyter-prof-head)"/>'
        f"{label * bool(arrow.label)}</g>\n"
    )


def _box(box: Box, graph: Graph) -> str:
    (width, height), is_group = box.size, box.kind in ("block", "repeat")
    places = [printable(place_of(graph.places[each].file, graph.places[each].line)) for each in box.places[:1]]
    style = f'width="{width}" height="{height}" rx="{4 if height > 20 else 9}" fill="{FILLS[box.kind]}" stroke="{RULE}"'
    behind = f'<rect x="3" y="-3" {style}/>' * (box.kind == "repeat")
    baseline = 15 if is_group else height // 2 + 4
    caption_at = f'x="{PADDING}" y="29"' if is_group else f'x="{2 * PADDING + width_of(box.label)}" y="{baseline}"'
    shapes = (
        f'<g transform="translate({box.x} {box.y})"><title>{_text(chr(10).join(box.details + places))}</title>'
        f'{behind}<rect {style}/><text x="{PADDING}" y="{baseline}">{_text(box.label)}</text>'
        + f'<text {caption_at} fill="{FAINT}">{_text(box.caption)}</text>' * bool(box.caption)
        + "</g>"
    )
    return f'<a href="#sheet-{box.sheet}">{shapes}</a>\n' if box.sheet >= 0 else f"{shapes}\n"
