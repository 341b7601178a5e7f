"""The kernel's side of JupyterLab's plug-in."""

import json


def ask(kernel, **request):
    code = f"__import__('jupyter_prof.ipython.plugin', fromlist=['answer']).answer({json.dumps(request)!r})"
    return kernel.run(code, silent=True)


def test_a_requested_cell_is_profiled_once_with_its_own_line_numbers(start_kernel):
    kernel = start_kernel()

    def profiled(code, options="-q"):
        assert ask(kernel, action="profile", cell="a", options=options).status == "ok"
        kernel.check("other = 1", cell_id="b")
        return kernel.run(code, cell_id="a")

    def lines():
        return {row["source"]: (row["line"], row["hits"]) for row in kernel.table("lines")}

    assert profiled("\nfor i in range(3):\n    x = i\nx").results == [{"text/plain": "2"}]
    assert (lines()["x = i"], lines()["x"]) == ((3, 3), (4, 1))
    profiled("%%capture\ny = 1")
    assert lines()["y = 1"] == (2, 1)
    profiled("%%profile -q --name own\nz = 1", options="--name\nrequested")
    assert kernel.value("jp.last().name") == "own"
    assert kernel.value("len(jp.history())") == 3

    assert profiled("def (").error[0] == "SyntaxError"
    kernel.check("x = 5", cell_id="a")
    refusal = profiled("x = 6", options="--memroy").stderr
    assert "--memory" in refusal and "Settings Editor" in refusal
    assert kernel.value("x, len(jp.history())") == (5, 3)

    kernel.check("%unload_ext jupyter_prof")
    assert profiled("1 / 0").error[0] == "ZeroDivisionError"
    assert lines() == {"1 / 0": (1, 1)}
    assert "older than the plug-in" in ask(kernel, action="unheard of").error[1]
