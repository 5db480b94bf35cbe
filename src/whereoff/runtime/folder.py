"""Write a result folder whole or not at all, and never over somebody else's file."""

import hashlib
import json
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from whereoff.runtime.errors import InputError
from whereoff.runtime.provenance import file_hash

Content = bytes | Iterable[bytes]

MANIFEST = ".whereoff.json"
_WORK = ".whereoff-writing"
INPUTS = "input/"


def write_folder(folder: Path, files: Mapping[str, Content], read: Collection[str] = ()) -> None:
    """Put `files` in `folder` in place of the results that an earlier run left there.

    A manifest of hashes tells our files from the user's. One that was edited counts as theirs.
    An earlier result whose hash is in `read` was this run's input: it stays, or if its name is
    needed moves to the folder of inputs.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _undo(folder)
        ours = _our_files(folder)
        used = [name for name, digest in ours.items() if digest in read]
        files = {INPUTS + n: (folder / n).read_bytes() for n in used if n in files} | {**files}
        for name in files:
            if name not in ours and os.path.lexists(folder / name):
                raise InputError(
                    f"{folder / name} exists, and whereoff did not write it as it is now. "
                    "Move it, or choose another folder with --out."
                )
        kept = {n: digest for n, digest in ours.items() if n.startswith(INPUTS) or n in used}
        _swap(folder, files, kept, stale=sorted(set(ours) - set(kept) - set(files)))
    except OSError as error:
        raise InputError(
            f"Cannot write to {error.filename or folder}: {error.strerror}. "
            "Choose another folder with --out, or close the program that has the file open."
        ) from error


def write_new(path: Path, text: str) -> Path:
    """A file for the user to edit, so never over another."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    return path


def _our_files(folder: Path) -> dict[str, str]:
    manifest = folder / MANIFEST
    if not manifest.exists():
        return {}
    try:
        listed = dict(json.loads(manifest.read_bytes())["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{manifest} is not whereoff's list of result files. Choose another folder with --out."
        ) from error
    return {
        name: digest
        for name, digest in listed.items()
        if _is_plain_file(folder, name) and file_hash(folder / name) == digest
    }


def _is_plain_file(folder: Path, name: str) -> bool:
    path = folder / name
    inside = path.resolve().is_relative_to(folder.resolve())
    return inside and path.is_file() and not path.is_symlink()


def _swap(
    folder: Path, files: Mapping[str, Content], kept: Mapping[str, str], stale: list[str]
) -> None:
    """Stage everything first, so that the folder itself changes by renames alone."""
    work = folder / _WORK
    try:
        hashes = {name: _stage(work / "new" / name, content) for name, content in files.items()}
        manifest = json.dumps({"format": 1, "files": {**kept, **hashes}}, indent=1).encode()
        _stage(work / "new" / MANIFEST, manifest)
        files = {**files, MANIFEST: manifest}
        (work / "plan").write_text(json.dumps(list(files)), encoding="utf-8")
        (work / "plan").replace(work / "journal")
        for name in [*stale, *files]:
            if (folder / name).exists():
                _move(folder / name, work / "old" / name)
            if name in files:
                _move(work / "new" / name, folder / name)
        (work / "journal").unlink()
    finally:
        _undo(folder)


def _stage(path: Path, content: Content) -> str:
    digest = hashlib.sha256()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as stream:
        for piece in [content] if isinstance(content, bytes) else content:
            stream.write(piece)
            digest.update(piece)
    return digest.hexdigest()


def _undo(folder: Path) -> None:
    """Put back what an unfinished swap had moved, also one that was killed in an earlier run."""
    work = folder / _WORK
    if (work / "journal").exists():
        for name in json.loads((work / "journal").read_text(encoding="utf-8")):
            if not (work / "new" / name).exists() and _is_plain_file(folder, name):
                _move(folder / name, work / "new" / name)
        for old in [path for path in (work / "old").rglob("*") if path.is_file()]:
            _move(old, folder / old.relative_to(work / "old"))
        (work / "journal").unlink()
    if work.exists():
        shutil.rmtree(work)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
