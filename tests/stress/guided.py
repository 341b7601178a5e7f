"""`python guided.py PARSER [LIBFUZZER_OPTIONS...]` fuzzes with atheris, which keeps the inputs that reach new code."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))
with atheris.instrument_imports(include=["jupyter_prof"]):
    from stress import mutations
    from stress.parsers import PARSERS

    import jupyter_prof.loading  # noqa: F401


def main(name, *options):
    parser = PARSERS[name]

    def mutate(data, most_bytes, seed):
        chance = Random(seed)
        # `marshal` could crash on what is damaged already. The other mutators only raise.
        if chance.random() < 0.7 and (name != "pstats" or data in parser.inputs()):
            with suppress(Exception):
                return parser.mutate(data, chance)[:most_bytes]
        return (atheris.Mutate(data, most_bytes) if seed % 2 else mutations.of_bytes(data, chance))[:most_bytes]

    with tempfile.TemporaryDirectory() as corpus:
        for number, data in enumerate(parser.inputs()):
            Path(corpus, str(number)).write_bytes(data)
        atheris.Setup([sys.argv[0], corpus, "-timeout=60", *options], parser.check, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
