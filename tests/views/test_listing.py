from jupyter_prof.analysis.totals import Totals
from jupyter_prof.model.recording import Costs, Function, Nodes, Recording, Sites, Source
from jupyter_prof.views import listing


def test_lines_beyond_the_highlighted_ones_keep_their_text(monkeypatch):
    monkeypatch.setattr(listing, "MOST_HIGHLIGHTED_LINES", 1)
    recording = Recording(
        "native",
        1.0,
        cell=0,
        sources=(Source("Cell In[1]", "pass\n\nx = 1"),),
        functions=(Function("<module>", 0, 1),),
        sites=Sites.from_rows([(0, 1, True)]),
        nodes=Nodes.from_rows([(-1, 0)]),
        costs=Costs.from_rows([(-1, 0, 0, 1, 1.0, 0.0)]),
    )
    (block,) = listing.listing(Totals(recording), [0], {0: 0})
    assert [tokens for _, _, tokens in block["lines"]] == [["keyword", "pass"], [], ["", "x = 1"]]
