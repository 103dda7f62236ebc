"""The `fleetmem` group. It imports a command only to run it, so that --help stays quick."""

import gc
import importlib
import os
from typing import TYPE_CHECKING, Any

import click

from fleetmem import __version__
from fleetmem.errors import FleetmemError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_COMMANDS = os.path.join(os.path.dirname(__file__), "commands")
_BY_JOB = {
    "Get started": "demo audit adopt init validate",
    "Set up and change hosts": "plan apply down exec",
    "Keep it running": "run service digest pause resume",
    "See how it is doing": "status verify ui alerts silence history logs writes cost",
    "Look after memories": "memory archive migrate export wiki",
    "Back up and mend": "backup restore recover repair",
    "Test recall and models": "probe bench",
    "For your shell and editor": "completion schema",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for names in _BY_JOB.values() for name in names.split())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        gc.disable()  # what a command imports lives until the end, so collecting among it is wasted time
        try:
            command: click.Command = importlib.import_module(f"fleetmem.cli.commands.{cmd_name}").command
        finally:
            gc.freeze()
            gc.enable()
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        names = self.list_commands(ctx)
        if args[0] not in names and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for near in get_close_matches(args[0], names, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {near!r}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for job, names in _BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), _summary(name)) for name in names.split()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        names = [name for name in self.list_commands(ctx) if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [*(CompletionItem(name, help=_summary(name)) for name in names), *options]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FleetmemError as error:
            from fleetmem.cli.output import report_error

            report_error(ctx, error)
            ctx.exit(error.exit_code)
        except click.UsageError as error:
            takes_limit = error.ctx and any("--limit" in each.opts for each in error.ctx.command.params)
            if takes_limit and error.message.startswith("Got unexpected extra argument"):
                raise click.UsageError(f"{error.message}. To choose hosts, use --limit.", error.ctx) from None
            raise
        except KeyboardInterrupt as interrupt:
            from fleetmem.cli.output import end_interrupted

            end_interrupted(ctx, interrupt)


def _summary(name: str) -> str:
    with open(os.path.join(_COMMANDS, f"{name}.py"), encoding="utf-8") as source:
        return source.readline().strip().strip('"')


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-i",
    "--inventory",
    metavar="FILE",
    envvar=("FLEETMEM_INVENTORY", "fleetmem_inventory"),
    type=click.Path(readable=False),
    help="The inventory. [env: FLEETMEM_INVENTORY; default: ./inventory.yaml]",
)
@click.option(
    "--state-dir",
    metavar="DIR",
    envvar=("FLEETMEM_STATE_DIR", "fleetmem_state_dir"),
    type=click.Path(readable=False),
    help="Where the controller keeps its state. [env: FLEETMEM_STATE_DIR]",
)
@click.version_option(__version__, prog_name="fleetmem")
def main(inventory: str | None, state_dir: str | None) -> None:
    """Run Hy-Memory sidecars for a fleet of agents: no memory is lost, and nothing fails silently."""
