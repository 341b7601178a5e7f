"""Another tool that starts or stops in the middle of a run must get its events, and must not cost us ours."""

import pytest
from profiling import calls, profile_main, rows

TOOLS = {
    "cProfile": "tool = cProfile.Profile(); tool.enable() | tool.disable(); seen += tool.getstats()",
    "setprofile": "sys.setprofile(spy) | sys.setprofile(None)",
    "settrace": "sys.settrace(spy) | sys.settrace(None)",
}


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("tool", TOOLS)
def test_counting_goes_on_during_and_after(tmp_path, tool, exact):
    begin, end = TOOLS[tool].split(" | ")
    source = f"""
        import cProfile, sys
        def work(n):
            n += 1
            return n
        def main():
            seen = []
            def spy(frame, event, argument):
                seen.append(event)
                return spy
            work(0)
            {begin}
            for n in range(3):
                work(n)
            {end}
            work(4)
            assert seen
    """
    profile = profile_main(tmp_path, source, exact=exact)
    found = {text: (rows(profile)[text].hits, rows(profile)[text].exact) for text in ("n += 1", "work(n)", "work(4)")}
    assert found == {"n += 1": (5, True), "work(n)": (3, True), "work(4)": (1, True)}
    assert calls(profile)["work"] == 5
