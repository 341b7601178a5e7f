"""`%%profile`, `%profile`, `%profile_start` and `%profile_stop`, with their help and their `%config`."""

import ast
import functools
from typing import Any

import traitlets
from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, needs_local_scope, no_var_expand

from jupyter_prof.contract.errors import OptionError
from jupyter_prof.contract.options import DECLARATIONS, Declaration, Options
from jupyter_prof.contract.sources import SourceText
from jupyter_prof.ipython.arguments import FLAGS, expand, parse, split
from jupyter_prof.ipython.hooks import Hooks
from jupyter_prof.ipython.transformer import Marker
from jupyter_prof.profiler.lookup.cell_sources import cell_label

HELP = f"""Profile a cell or a statement: which line made which step slow?

Usage::

    %%profile [options]
    for step in range(30):
        train(step)

    %profile [options] statement

    %profile_start [options]
    ...any number of cells...
    %profile_stop

The code runs as it does without the magic, and the report follows its output.
`jupyter_prof.last()` returns the profile.

Options:

{FLAGS.help()}

Set defaults with `%config ProfileMagics.nvtx = True`, and turn such a switch off
for one cell with `--no-nvtx`.
"""


def _trait(name: str, declaration: Declaration) -> Any:
    default = getattr(Options, name)
    trait: Any
    if declaration.kind == "switch":
        trait = traitlets.Bool(default, help=declaration.help)
    elif declaration.kind == "optional":
        trait = traitlets.Union([traitlets.Bool(), traitlets.Unicode()], default_value=default, help=declaration.help)
    elif declaration.kind == "list":
        trait = traitlets.List(traitlets.Unicode(), help=declaration.help)
    elif declaration.choices:
        trait = traitlets.Enum(declaration.choices, default, help=declaration.help)
        trait.allow_none = default is None
    else:
        kinds = [traitlets.Unicode(), traitlets.Int(), traitlets.Float()]
        trait = traitlets.Union(kinds, default_value=default, allow_none=default is None, help=declaration.help)
    return trait.tag(config=True)


@magics_class
class ProfileMagics(Magics):
    """The defaults of %%profile."""

    # On this class and not on a base, since %config lists only the traits that a class has itself.
    locals().update({name: _trait(name, declaration) for name, declaration in DECLARATIONS.items()})

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.hooks = Hooks(shell, self._defaults)

    def _defaults(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DECLARATIONS}

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def profile(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        # A cell that is nothing but this magic never gets here: see transformer.py. This runs code that is part of a
        # larger cell or of another magic, in the way of %time.
        from jupyter_prof.ipython.cell_run import CellRun

        shell: Any = self.shell
        try:
            shown = f"%profile {line}" if cell is None else f"%%profile {line}\n{cell}"
            compiled = shell.transform_cell(split(line)[1]) if cell is None else _below_magic(shell, cell)
        except OptionError as error:
            raise UsageError(str(error)) from None
        file = shell.compile.cache(compiled, shell.execution_count, raw_code=shown)
        body = shell.transform_ast(shell.compile.ast_parse(compiled, filename=file)).body
        last = body.pop().value if body and isinstance(body[-1], ast.Expr) else None
        codes = [shell.compile(ast.Module([statement], []), file, "exec") for statement in body]
        codes += [shell.compile(ast.Expression(last), file, "eval")] if last else []

        source = SourceText(f"{cell_label(_running_cell(shell))} %profile", shown, compiled)
        run = CellRun(shell, Marker(line, cell is not None), file, source, self._defaults(), local_ns)
        value = None
        try:
            run.start()
            for code in codes:
                run.before_statement(code)
                value = eval(code, shell.user_global_ns, shell.user_ns if local_ns is None else local_ns)
        except BaseException as error:
            run.ended_by(error)
            raise
        finally:
            run.finish()
        return value

    profile.__doc__ = HELP

    @no_var_expand
    @line_magic
    def profile_start(self, line: str) -> None:
        """Profile all cells from here until `%profile_stop`, without the idle time between them.

        It takes the options of `%%profile`.
        """
        from jupyter_prof.ipython.session import Session
        from jupyter_prof.profiler.run import AlreadyRunningError

        if self.hooks.session:
            raise UsageError("A profile is running already. End it with %profile_stop first.")
        try:
            arguments = parse(line, True, self._defaults(), functools.partial(expand, self.shell))
            self.hooks.session = Session(self.shell, arguments.options, arguments.variable, self.hooks.cell)
        except (OptionError, AlreadyRunningError) as error:
            raise UsageError(str(error)) from None
        try:
            self.hooks.session.start()
        except BaseException:
            self.hooks.session = None
            raise

    @line_magic
    def profile_stop(self, line: str) -> None:
        """End the profile that `%profile_start` began, and show its report."""
        if line.partition("#")[0].strip():
            raise UsageError("%profile_stop takes no options. Give them to %profile_start.")
        if not self.hooks.session:
            raise UsageError("%profile_stop came before %profile_start, so there is nothing to stop.")
        self.hooks.end_session()


def _below_magic(shell: Any, body: str) -> str:
    return "\n" * (1 + body[: len(body) - len(body.lstrip())].count("\n")) + str(shell.transform_cell(body))


def _running_cell(shell: Any) -> int | None:
    """IPython 9 raises its count before a cell runs, and earlier versions after."""
    return getattr(shell.displayhook.exec_result, "execution_count", None)
