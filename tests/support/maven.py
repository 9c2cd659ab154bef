"""Java programs from Maven Central, kept in the user's cache folder."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

_COORDINATES = ("groupId", "artifactId", "version", "type", "classifier")
_NO_DEPENDENCIES = (
    "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
)


def install(name, artifacts, prepare=lambda folder: None):
    """A folder with the artifacts in `jars`, once `prepare` has been through it.

    Each is `group:artifact:version`, or for a whole distribution, that and `:type:classifier`.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "monitor-tests"
    cache.mkdir(parents=True, exist_ok=True)
    home = cache / name
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not home.exists():
            draft = cache / f"{name}.draft"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            (draft / "pom.xml").write_text(_pom(artifacts))
            goal = "dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=jars"
            run_in(draft, "mvn", "--batch-mode", "--quiet", *goal.split())
            prepare(draft)
            draft.rename(home)
    return home


def run_in(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def _pom(artifacts):
    dependencies = "".join(f"<dependency>{_dependency(own)}</dependency>" for own in artifacts)
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{_dependency('monitor:tests:1')}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )


def _dependency(artifact):
    parts = dict(zip(_COORDINATES, artifact.split(":"), strict=False))
    tags = "".join(f"<{tag}>{value}</{tag}>" for tag, value in parts.items())
    return tags + _NO_DEPENDENCIES * ("type" in parts)
