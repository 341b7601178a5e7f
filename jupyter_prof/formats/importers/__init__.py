"""Readers of other tools’ files. A format has `recognises(file)` and `read(file)`; most fill a `trace.Trace`."""
