"""One window's use of the store of unsaved work, which all windows share."""

import contextlib
import uuid
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from platformdirs import user_data_path
from PySide6.QtCore import QLockFile

from normscope import InputError
from normscope_app.jobs.unsaved_work import KeptWork, kept_in, remove_work, surplus_of, write_work
from normscope_app.state.state import State


def usual_folder() -> Path:
    """Return the place of the user's own store."""
    return user_data_path("normscope", appauthor=False) / "unsaved"


class WorkStore:
    """Lists, writes and deletes pieces of work.

    A window locks the work that it has open, so no other window restores, changes or deletes that.
    The lock of a window that was killed counts for nothing.

    Writing has a thread of its own, because the worker may be busy with one step for minutes.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._locks: dict[Path, QLockFile] = {}
        self._writer = ThreadPoolExecutor(1, "normscope autosave")

    def available(self) -> list[KeptWork]:
        """List the work that no window has open, the newest first."""
        found = [work for work in kept_in(self.folder) if self.claim(work.folder)]
        for work in found:
            self.release(work.folder)
        return found

    def claim(self, folder: Path) -> bool:
        """Lock a piece of work for this window, and return whether it was free."""
        lock = QLockFile(f"{folder}.lock")
        if folder in self._locks or not lock.tryLock(0):
            return False
        self._locks[folder] = lock
        return True

    def claim_new(self) -> Path:
        """Return the folder for a new piece of work, and make room for it."""
        with contextlib.suppress(OSError):  # The folder is checked below.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.delete(surplus_of(self.available()))
            self._remove_stray_locks()
        folder = self.folder / uuid.uuid4().hex
        if not (self.folder.is_dir() and self.claim(folder)):
            raise InputError(f"cannot write to {self.folder}")
        return folder

    def release(self, folder: Path) -> None:
        self._locks.pop(folder).unlock()

    def write(self, folder: Path, state: State, temporary: Collection[str]) -> Future[None]:
        """Start to write a state as the work in a claimed folder."""
        return self._writer.submit(write_work, folder, state, temporary)

    def delete_claimed(self, folder: Path) -> None:
        self._writer.submit(remove_work, folder).result()
        self.release(folder)

    def delete(self, kept: list[KeptWork]) -> None:
        """Delete those pieces of work that no window has open."""
        for work in kept:
            if self.claim(work.folder):
                self.delete_claimed(work.folder)

    def close(self) -> None:
        self._writer.shutdown()
        for folder in list(self._locks):
            self.release(folder)

    def _remove_stray_locks(self) -> None:
        """Remove the locks of windows that were killed before they had written anything."""
        for folder in [lock.with_suffix("") for lock in self.folder.glob("*.lock")]:
            if self.claim(folder):
                self.release(folder)
