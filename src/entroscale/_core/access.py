"""Who may use a file or a folder, so that its replacement lets in the same people."""

import errno
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self

# Linux keeps POSIX's and NFS's access lists, and SELinux's label, in these extended attributes.
_LISTS = ("system.", "security.selinux")


@dataclass(frozen=True)
class Access:
    """An owner, a group, permission bits and access lists."""

    owner: int
    group: int
    mode: int
    lists: dict[str, bytes]

    @classmethod
    def of(cls, path: Path) -> Self:
        """Read them from a file or a folder."""
        status = path.stat()
        return cls(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), _lists_of(path))

    def give_to(self, path: Path) -> bool:
        """Set them, and tell whether that was allowed. Only root may give a file away.

        Only what differs is set, because some file systems refuse every such change. The group
        comes first, so that its permissions never apply to another.
        """
        now = self.of(path)
        try:
            if (now.owner, now.group) != (self.owner, self.group):
                os.chown(path, self.owner, self.group)
            for name in now.lists.keys() - self.lists.keys():  # Inherited from the folder.
                os.removexattr(path, name)
            for name, content in self.lists.items() - now.lists.items():
                os.setxattr(path, name, content)
            if stat.S_IMODE(path.stat().st_mode) != self.mode:
                path.chmod(self.mode)
        except OSError:
            return False
        return True


def _lists_of(path: Path) -> dict[str, bytes]:
    try:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
        return {name: os.getxattr(path, name) for name in names if name.startswith(_LISTS)}
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
