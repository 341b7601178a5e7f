"""A whole report in one piece of HTML: the still report, then the data and the viewer that replace it."""

import base64
import zlib
from functools import cache

from jupyter_prof.views.bundle import bundle

# Front ends run an output's scripts in different ways, and some leave `currentScript` unset or elsewhere.
_START = """(async (token) => {
const selector = `[data-jupyter-prof="${token}"]`;
const own = document.currentScript?.closest(selector);
for (const host of own ? [own] : document.querySelectorAll(selector)) {
const text = host.querySelector(".jupyter-prof-viewer").textContent;
const packed = new Blob([Uint8Array.from(atob(text), (each) => each.charCodeAt(0))]);
const code = await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).blob();
const url = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
const module = await import(url);
URL.revokeObjectURL(url);
await module.default.start(host);
}
})""".replace("\n", " ")


def page(still: str, payload: bytes, token: str) -> str:
    """`token` tells this report from the others on the page. Base64 keeps all data inert inside a script element."""
    return (
        f'<div data-jupyter-prof="{token}">{still}'
        f'<script type="text/plain" class="jupyter-prof-payload">{base64.b64encode(payload).decode()}</script>'
        f'<script type="text/plain" class="jupyter-prof-viewer">{_viewer()}</script>'
        f'<script>{_START}("{token}")</script></div>'
    )


@cache
def _viewer() -> str:
    return base64.b64encode(zlib.compress(bundle("page").encode(), 9)).decode()
