"""The `bnode` command: a thin layer over the Python interface."""

import gc
import sys
from collections.abc import Callable, Sequence

import cyclopts

from bnode_stan.cli import backtest, export, fit, hub, install, read, score, simulate, train
from bnode_stan.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130

app = cyclopts.App(
    name="bnode",
    help="Bayesian neural ODEs for epidemic forecasting.\n\n"
    "Exit status: 0 done; 2 bad input; 3 results written, but not to be trusted.",
    default_parameter=cyclopts.Parameter(negative=(), allow_leading_hyphen=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
_COMMANDS: list[Callable[..., int | None]] = [
    fit.forecast,
    fit.fit,
    read.read,
    simulate.simulate,
    export.export,
    score.score,
    backtest.backtest,
    train.train,
    install.install_cmdstan,
]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)
app.command(hub.app)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except (InputError, cyclopts.CycloptsError) as error:
        message = str(error)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        sys.stdout = None
        return 0
    except OSError as error:
        message = f"{error.filename or 'A file'}: {error.strerror or error}."
    except MemoryError:
        message = "The memory ran out. Try fewer --draws or --cores, or a shorter --window."
    except KeyboardInterrupt:
        print(
            "Stopped. The same command resumes a backtest, or the fit of a model.",
            file=sys.stderr,
        )
        return INTERRUPTED
    print(f"Error: {message}", file=sys.stderr)
    return BAD_INPUT


def command_line() -> int:
    """`main` in a process of its own. Sweeping the libraries for garbage, above all at exit, would take a second."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status
