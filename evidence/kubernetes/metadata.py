"""What the readers of several kinds take from an object's metadata."""

from lahar.domain.specs import Owner
from lahar.evidence.kubernetes.fields import Json, entries, mapping, text


def annotations_of(manifest: Json) -> Json:
    return mapping(mapping(manifest, "metadata"), "annotations")


def is_deleting(manifest: Json) -> bool:
    return bool(mapping(manifest, "metadata").get("deletionTimestamp"))


def read_owner(metadata: Json, *, must_control: bool = True) -> Owner | None:
    owners = entries(metadata, "ownerReferences")
    controllers = [owner for owner in owners if owner.get("controller") is True]
    if not (owner := next(iter(controllers if must_control else controllers or owners), None)):
        return None
    return Owner(
        kind=text(owner, "kind"),
        name=text(owner, "name"),
        uid=text(owner, "uid"),
        api_group=text(owner, "apiVersion").rpartition("/")[0],
    )


def owner_uid(manifest: Json) -> str | None:
    owner = read_owner(mapping(manifest, "metadata"))
    return (owner and owner.uid) or None
