"""Creates releases, and resolves a number, a release or a time to a version."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo

from tablewright.declarations.names import checked_name, suggestion
from tablewright.errors import DefinitionError, NotFoundError
from tablewright.schedule.instants import zone
from tablewright.storage.catalog import COMMITS
from tablewright.storage.snapshot import Snapshot
from tablewright.storage.transaction import Transaction

Moment = datetime | date | str
_PINNED = "release_inputs"


@dataclass(frozen=True)
class Release:
    """A permanent name for a version of the whole store. It is `amended` if a purge changed it."""

    name: str
    ordinal: int
    version: int
    time: datetime
    amended: bool

    def __repr__(self) -> str:
        amended = ", amended" if self.amended else ""
        return f"<release {self.name!r}: v{self.version}, {self.time:%Y-%m-%d}{amended}>"


def releases(snap: Snapshot) -> list[Release]:
    found = [
        Release(
            key.removeprefix("release/"),
            entry["ordinal"],
            entry["version"],
            datetime.fromisoformat(entry["time"]),
            bool(entry["amended"]),
        )
        for key, entry in snap.entries("release/").items()
    ]
    return sorted(found, key=lambda release: release.ordinal)


def create_release(tx: Transaction, name: str, version: int | None) -> Release:
    checked_name(name, "release")
    chosen = resolve_version(tx, version=tx.version if version is None else version)
    assert chosen is not None
    earlier = releases(tx)
    for release in earlier:
        if release.name == name and release.version == chosen:
            return release
        if release.name == name:
            raise DefinitionError(
                f"The release {name!r} names version {release.version} for good. "
                "Choose another name."
            )
    if earlier and chosen < earlier[-1].version:
        raise DefinitionError(
            f"Releases go in order, and {earlier[-1].name!r} already names version "
            f"{earlier[-1].version}, which is later than {chosen}."
        )
    for table in tx.tables():
        if not table.hidden:
            table.require_readable(chosen)
    entry = {"ordinal": len(earlier) + 1, "version": chosen, "amended": False}
    tx.set_entry(f"release/{name}", entry | {"time": datetime.now(UTC).isoformat()})
    return releases(tx)[-1]


def mark_amended(tx: Transaction, release: Release) -> None:
    key = f"release/{release.name}"
    tx.set_entry(key, tx.entry(key) | {"amended": tx.next_version})


def amended_by(tx: Transaction) -> tuple[str, ...]:
    """The names of the releases that this transaction has amended."""
    names = (release.name for release in releases(tx))
    return tuple(n for n in names if tx.entry(f"release/{n}")["amended"] == tx.next_version)


def pin(tx: Transaction, versions: set[int]) -> None:
    """Keep these versions for good, since a release's derived tables were made from them."""
    if versions:
        tx.set_entry(_PINNED, sorted({*(tx.entry(_PINNED) or ()), *versions}))


def protected_versions(snap: Snapshot) -> set[int]:
    """The versions that no prune touches."""
    return {*(snap.entry(_PINNED) or ()), *(release.version for release in releases(snap))}


def resolve_version(
    snap: Snapshot, version: int | None = None, release: str | None = None, at: Moment | None = None
) -> int | None:
    """The version that one of the three arguments names. None stands for the present."""
    if sum(given is not None for given in (version, release, at)) > 1:
        raise DefinitionError("Give only one of version, release and at.")
    if release is not None:
        entry = snap.entry(f"release/{release}")
        if entry is None:
            hint = suggestion(str(release), [known.name for known in releases(snap)])
            raise NotFoundError(f"There is no release {release!r}.{hint}")
        return int(entry["version"])
    if at is not None:
        found = version_at(snap, _instant(at, zone(snap.tz)))
        if not found:
            raise NotFoundError(f"The store had no commit yet at {at}.")
        return found
    if version is None:
        return None
    if isinstance(version, bool) or not hasattr(version, "__index__"):
        raise DefinitionError(f"A version is a number, not {version!r}. For a name, use release=.")
    if not 0 <= version <= snap.latest:
        raise NotFoundError(f"There is no version {version}; the latest is {snap.latest}.")
    return int(version)


def version_at(snap: Snapshot, instant: datetime) -> int:
    query = f"select coalesce(max(version), 0) from {COMMITS} where time <= $1"
    return int(snap.session.value(query, [instant]))


def _instant(at: Moment, tz: tzinfo) -> datetime:
    """A time without a zone is in `tz`, and a date means the end of that day."""
    if isinstance(at, str):
        try:
            at = date.fromisoformat(at) if len(at) <= 10 else datetime.fromisoformat(at)
        except ValueError:
            raise DefinitionError(
                f"at={at!r}: write a time as in 2026-03-31 14:00+02:00."
            ) from None
    if not isinstance(at, date):
        raise DefinitionError(f"at={at!r} is not a date or a time.")
    moment = at if isinstance(at, datetime) else datetime.combine(at, time.max)
    return moment if moment.tzinfo else moment.replace(tzinfo=tz)
