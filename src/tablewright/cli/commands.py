"""The list of commands. To add one, write its function in a module here, and list it below.

A command's docstring is its help. Its module is imported only when it is called.
"""

from cyclopts import App, CycloptsError, Group, Parameter

from tablewright import __version__

COMMANDS = {
    "Start": {
        "init": ("scaffold.command:init", "Create a project."),
        "new": ("scaffold.command:new", "Add a pipeline to the project."),
        "demo": ("demo.command:demo", "Create an example project and play some weeks of it."),
    },
    "Run": {
        "run": ("run:run", "Run whatever is due, then exit."),
        "invoke": ("run:invoke", "Run one pipeline now, whatever its schedule."),
        "retry": ("run:retry", "Run the last failed slot again."),
        "backfill": ("run:backfill", "Run a pipeline's past slots in order."),
        "state": ("run:state", "Show or replace a pipeline's state, such as its cursor."),
        "rewind": ("run:rewind", "Take back slots that a tick in the future used up."),
    },
    "Look": {
        "status": ("status:status", "Show how each pipeline and table stands."),
        "logs": ("status:logs", "Show past runs and what they logged."),
        "schedule": ("overview:schedule", "List the pipelines and their keywords."),
        "next": ("overview:next_runs", "List the coming runs."),
        "slots": ("overview:slots", "Show how busy each time slot is."),
        "graph": ("overview:graph", "Show what depends on what."),
        "check": ("derived:check", "Load, validate and prove, without touching data."),
        "explain": ("derived:explain", "Show how a derived table is kept current."),
        "report": ("report:report", "Write a one-page HTML report."),
    },
    "Tables": {
        "tables": ("store:tables", "List the store's tables, or one's columns."),
        "codebook": ("codebook:codebook", "Describe columns, with their labels and counts."),
        "load": ("load:load", "Load a file into a table."),
        "export": ("query:export", "Write a table to a file."),
        "sql": ("query:sql", "Run a query, on any version."),
        "refresh": ("derived:refresh", "Bring derived tables up to date."),
        "log": ("history:log", "List the store's commits."),
        "diff": ("history:diff", "Show what changed in a table."),
        "release": ("history:release", "Name the store's present state for good."),
        "restore": ("history:restore", "Put a table back as it was."),
        "drop-vintage": ("history:drop_vintage", "Take back what was written as of a date."),
        "prune": ("history:prune", "Drop history that is no longer needed."),
        "purge": ("history:purge", "Erase rows from every version."),
        "forget": ("forget:forget", "Erase a person everywhere, and keep them out."),
        "drop": ("store:drop", "Remove a table with its history."),
        "verify": ("store:verify", "Check the store's history and derived tables for damage."),
        "backup": ("store:backup", "Copy the store and its ledger to a DuckDB file."),
        "copy": ("store:copy", "Move a store between DuckDB and PostgreSQL."),
        "quarantine": ("derived:quarantine", "Show the rows that were set aside."),
    },
    "Master datasets": {
        "master": ("master:app", "Snapshot, lift and backfill a SAS master dataset."),
        "correct": ("correct:app", "Propose and decide corrections of single cells."),
    },
}


def dispatch(arguments: list[str]) -> int:
    """Parse the arguments and run the command, which returns its exit code or None for 0."""
    app = App(
        name="tablewright",
        help="Keeps tables current, correct and accountable, from one cron line and no server.",
        version=__version__,
        suppress_keyboard_interrupt=False,
        default_parameter=Parameter(negative=()),
    )
    for position, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=position)
        for order, (name, (target, summary)) in enumerate(commands.items()):
            path = f"tablewright.cli.{target}"
            app.command(path, name=name, help=summary, group=group, sort_key=order)
    # After a command's name, --version is that command's: a table's version.
    if arguments != ["--version"]:
        app.version_flags = ()
    try:
        code = app(arguments, exit_on_error=False, result_action="return_value")
    except CycloptsError:
        return 2
    return code if type(code) is int else 0
