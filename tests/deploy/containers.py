"""Containers under podman, without a network. The applications' borrow this host's runtimes."""

import os
import shutil
import unittest
from pathlib import Path
from unittest import mock

from common import DEPLOY, released, run, scrape, scratch

IMAGE = "localhost/shm-exporter-released"
IMAGE_FROM_SOURCE = "localhost/shm-exporter"
JAVA = Path(shutil.which("java")).resolve()
RUNTIMES = ["/usr", "/etc/passwd", "/etc/mono", *Path("/etc").glob("java-*")]
SKELETON = "localhost/shm-exporter-skeleton"


def confinement(*contexts):
    """Podman's options for Kubernetes's security contexts, the pod's first."""
    context = {key: value for it in contexts for key, value in it.items()}
    added = context["capabilities"].get("add", [])
    # Podman would grant them to any uid, and Kubernetes does not.
    assert not added or context["runAsUser"] == 0
    assert context["readOnlyRootFilesystem"] and not context["allowPrivilegeEscalation"]
    return [
        f"--user={context['runAsUser']}:{context['runAsGroup']}",
        *(f"--cap-drop={name}" for name in context["capabilities"]["drop"]),
        *(f"--cap-add={name}" for name in added),
        *["--read-only", "--read-only-tmpfs=false", "--passwd=false"],
        "--security-opt=no-new-privileges",
    ]


class ContainerTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        loaded = run("podman", "load", "-q", "-i", released("*-image-{}.tar"))
        run("podman", "tag", loaded.split()[-1], IMAGE)

    def setUp(self):
        self.directory = scratch(self)
        # Podman's default limits are above what some hosts allow.
        settings = self.directory / "containers.conf"
        settings.write_text(
            '[containers]\ndefault_ulimits = []\n[engine]\nruntime = "runc"\n'
            'events_logger = "none"\ncgroup_manager = "cgroupfs"\n'
        )
        self.enterContext(mock.patch.dict(os.environ, CONTAINERS_CONF=str(settings)))
        root = self.directory / "skeleton"
        (root / "tmp").mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        run("tar", "-cf", f"{root}.tar", "-C", root, ".")
        run("podman", "import", "-q", f"{root}.tar", SKELETON)
        self.addCleanup(run, "podman", "rmi", SKELETON)

    def container(self, *words):
        options = ["--detach", "--pull=never", "--network=none"]
        identifier = run("podman", "run", *options, *words).split()[-1]
        self.addCleanup(
            run, "podman", "rm", "--force", "--depend", "-t0", "-i", identifier
        )
        return identifier

    def volume(self, name):
        path = self.directory / name
        path.mkdir(exist_ok=True)
        path.chmod(0o1777)
        return path

    def application(self, options, *command):
        mounts = [f"-v{path}:{path}:ro" for path in RUNTIMES]
        apps = f"-v{DEPLOY}/compose/apps:/apps:ro"
        return self.container(*mounts, apps, *options, SKELETON, *command)

    def jvm(self, *options):
        command = [JAVA, "-Xmx128m", "/apps/Shop.java"]
        return self.application([f"-v{self.volume('tmp')}:/tmp", *options], *command)

    def mono(self, *options):
        script = (
            "mcs -out:/tmp/Billing.exe /apps/Billing.cs && exec mono /tmp/Billing.exe"
        )
        mounts = ["--tmpfs=/tmp:mode=1777", f"-v{self.volume('shm')}:/dev/shm"]
        return self.application([*mounts, *options], "sh", "-c", script)

    def exporter(self, config, *options):
        path = self.directory / f"{len(list(self.directory.iterdir()))}.toml"
        path.write_text(config)
        settings = [f"-v{path}:/config.toml:ro", "-eSHM_EXPORTER_CONFIG=/config.toml"]
        return self.container("--no-healthcheck", *settings, *options, IMAGE)

    def samples(self, container, name):
        pid = run("podman", "inspect", "--format={{.State.Pid}}", container).strip()
        return scrape(name, prefix=["nsenter", "--net", "--target", pid])
