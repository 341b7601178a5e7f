"""What the viewer is given. `viewer/report.js` declares each field.

Saved notebooks hold payloads, so a field keeps its meaning for good. Add fields freely, since a viewer ignores those
that it does not know. Raise `VERSION` only for a change that an older viewer would misread.
"""

from jupyter_prof.analysis.detail import span_runs
from jupyter_prof.analysis.report.summary import Summary
from jupyter_prof.views.graph.fields import fit_graph
from jupyter_prof.views.packing import pack
from jupyter_prof.views.payload.costs import fit_costs
from jupyter_prof.views.payload.heat import heat_fields, lanes_to_keep
from jupyter_prof.views.payload.timeline import fit_timeline
from jupyter_prof.views.payload.tracks import fit_tracks

VERSION = 1
MOST_LANES = 200


def payload(summary: Summary, most_bytes: int) -> bytes:
    """The packed report. It gives up detail to stay within `most_bytes`, and says so."""
    recording = summary.recording
    runs = span_runs(recording.spans, MOST_LANES, lanes_to_keep(summary, MOST_LANES))
    tracks, tracks_size = fit_tracks(summary.totals, most_bytes // 6)
    graph, graph_size = fit_graph(recording, most_bytes // 6)
    heat = heat_fields(summary)
    most_bytes -= tracks_size + graph_size + (len(pack(heat)) if heat else 0)
    # The timeline gives way first, since lines and steps answer more questions.
    costs, costs_size = fit_costs(summary, most_bytes - min(most_bytes // 3, 8 * len(runs)) - most_bytes // 20)
    timeline = fit_timeline(summary.totals, runs, most_bytes - costs_size - most_bytes // 20)
    reductions = [each for part in (costs, timeline, tracks, graph) for each in part.pop("reductions")]
    return pack({"version": VERSION, **costs, **timeline, **tracks, **graph, **heat, "reductions": reductions})
