"""`tallystick verify`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tallystick_ledger.cli import options
from tallystick_ledger.cli.connect import TerminalProgress
from tallystick_ledger.errors import LedgerError
from tallystick_ledger.formatting import counted, printable

if TYPE_CHECKING:
    from tallystick_ledger.audit.signed_notes import Key
    from tallystick_ledger.audit.verify_ledger import Verification

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_NO_HEAD = "No earlier head was given with --since, so a history that was rewritten and signed again would pass."


@click.command()
@click.argument("pack", metavar="[ZIP]", required=False, type=_FILE)
@options.url
@click.option("--since", type=_FILE, help="A file of earlier heads. Prove that the ledger only grew from each.")
@click.option(
    "--key", "keys", multiple=True, metavar="KEY|FILE", help="Trust only this public key, or those in this file."
)
def command(pack: Path | None, url: str | None, since: Path | None, keys: tuple[str, ...]) -> int:
    """Check that no event, check or seal has changed, in the ledger or in an evidence pack. A pack needs no ledger.

    Exit 1 names what was edited, dropped or reordered. Exit 0 does not show that a job measured truly.
    """
    trusted, earlier = [key for given in keys for key in _keys(given)], _heads(since) if since else []
    found, remarks = _of_pack(pack, trusted, earlier) if pack else _of_ledger(url, trusted, earlier)
    if found.problems:
        more = [f"and {found.unlisted:,} more"] if found.unlisted else []
        click.echo("\n".join(["Verification failed:", *(f"  {printable(text)}" for text in found.problems + more)]))
        return 1
    others = f"{found.others:,} journal {'entry' if found.others == 1 else 'entries'}"
    click.echo(f"Verified {counted(found.seals, 'seal')}, {counted(found.events, 'event')} and {others}.")
    growth = f"The logs only grew from each of the {len(earlier):,} earlier heads." if earlier else _NO_HEAD
    click.echo(
        "\n".join([*map(printable, found.removals + remarks), growth, "This does not show that a job measured truly."])
    )
    return 0


def _of_ledger(url: str | None, trusted: "list[Key]", earlier: list[str]) -> "tuple[Verification, list[str]]":
    from tallystick_ledger.audit import signed_notes, verify_heads
    from tallystick_ledger.client import audit

    with audit.opened(url, TerminalProgress()) as ledger:
        signed, found = ledger.verify()
        try:
            keys = trusted or [signed_notes.Key.parse(text) for text in signed.keys]
            found.add(verify_heads.problems(signed.origin, signed.heads, keys, earlier, ledger.consistency))
        except ValueError:
            found.add(["the log's keys or proofs are malformed"])
    if trusted and not signed.heads:
        found.add(["the ledger has no signed head, so the key that was given vouches for none of it"])
    return found, [] if signed.heads else ["No head has been signed yet. `tallystick head` prints one to keep."]


def _of_pack(path: Path, trusted: "list[Key]", earlier: list[str]) -> "tuple[Verification, list[str]]":
    from tallystick_ledger.audit import verify_pack

    with path.open("rb") as file:
        found, manifest, signers, unsealed = verify_pack.verify(file, trusted, earlier)
    if manifest is None:
        return found, []
    where = manifest.subject.dataset + (f" [{manifest.subject.partition}]" if manifest.subject.partition else "")
    remarks = [f"The pack is of {where}, made {manifest.made[:19]}Z, and signed by {signers[0]}"]
    if not trusted:
        remarks.append("That key came from the pack itself. Give --key one that you got from the ledger's owner.")
    if unsealed:
        remarks.append(f"{unsealed:,} of its runs were not sealed, so only the pack's signature covers their events.")
    return found, remarks


def _keys(given: str) -> "list[Key]":
    from tallystick_ledger.audit import signed_notes

    try:
        texts = _text(Path(given)).split() if Path(given).is_file() else [given]
        return [signed_notes.Key.parse(text) for text in texts or [""]]
    except signed_notes.BadNote as error:
        raise LedgerError(f"--key {given} {error}, nor a file of them. `tallystick key` prints them.") from None


def _heads(path: Path) -> list[str]:
    from tallystick_ledger.audit import signed_notes

    try:
        return signed_notes.heads_in(_text(path))
    except signed_notes.BadNote as error:
        raise LedgerError(f"{path} {error}. Give --since what `tallystick head` printed, in UTF-8.") from None


def _text(path: Path) -> str:
    from tallystick_schemas.text import decode

    try:
        return decode(path.read_bytes()).replace("\r\n", "\n")
    except UnicodeError:
        raise LedgerError(f"{path} cannot be read as text. Save it as UTF-8.") from None
