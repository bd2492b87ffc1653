"""The version of what users keep: recipes, manifests, lock files and the store's records."""

from modelbuild.api.errors import BuildError

FORMAT = 1


def check(found: object, what: str) -> None:
    """Refuse a format that this release does not know. `what` begins the message."""
    if isinstance(found, int) and found > FORMAT:
        raise BuildError(
            f"{what} has format {found}, and this release reads up to format {FORMAT}. Upgrade modelbuild.",
            ("format",),
        )
    if found != FORMAT:
        raise BuildError(f"{what} has no valid `format`: it should be {FORMAT}.", ("format",))
