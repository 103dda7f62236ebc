"""Print the script that makes a shell complete commands, hosts and agents."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands, options, hosts, groups and agents.

    \b
    In ~/.bashrc:                 eval "$(fleetmem completion bash)"
    In ~/.zshrc, after compinit:  eval "$(fleetmem completion zsh)"
    For fish, once:               fleetmem completion fish > ~/.config/fish/completions/fleetmem.fish
    """
    completion = get_completion_class(shell)
    assert completion
    click.echo(completion(ctx.find_root().command, {}, "fleetmem", "_FLEETMEM_COMPLETE").source())
