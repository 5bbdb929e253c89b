"""Each way to install, outside the checkout, must serve a live JVM."""

import unittest

import yaml
from common import (
    DEPLOY,
    DIST,
    PROJECT,
    eventually,
    free_port,
    released,
    run,
    scrape,
    scratch,
    start,
)
from containers import IMAGE, IMAGE_FROM_SOURCE, JAVA, SKELETON, ContainerTest


def serve_a_jvm(test, binary):
    port = free_port()
    start(test, binary, f"--web.listen-address=127.0.0.1:{port}")
    jvm = start(test, JAVA, DEPLOY / "compose/apps/Shop.java")

    def pids():
        return [it.labels.get("pid") for it in scrape("shm_target_info", port)]

    eventually(lambda: str(jvm.pid) in pids() and scrape("jvm_threads_current", port))


class Release(unittest.TestCase):
    def test_every_file_has_its_checksum(self):
        checked = run("sha256sum", "--check", "SHA256SUMS", cwd=DIST).splitlines()
        files = {it.name for it in DIST.iterdir()} - {"SHA256SUMS"}
        self.assertEqual(set(checked), {f"{name}: OK" for name in files})

    def test_the_archive_holds_a_static_binary_and_its_licences(self):
        directory = scratch(self)
        archive = released("*-linux-{}.tar.gz")
        run("tar", "-xf", archive, "--strip-components=1", "-C", directory)
        self.assertNotIn("INTERP", run("readelf", "-l", directory / "shm_exporter"))
        notices = (directory / "THIRD-PARTY-LICENSES").read_text()
        self.assertIn("Tokio Contributors", notices)
        serve_a_jvm(self, directory / "shm_exporter")

    def test_the_chart_holds_the_alerts_and_names_this_version(self):
        chart = released("shm-exporter-*.tgz")
        version = released("*_{}.deb").name.split("_")[1]
        text = run("helm", "template", chart, "--set=prometheusRule.enabled=true")
        objects = {it["kind"]: it for it in yaml.safe_load_all(text)}
        (container,) = objects["DaemonSet"]["spec"]["template"]["spec"]["containers"]
        self.assertTrue(container["image"].endswith(f":{version}"))
        self.assertIn("JvmDeadlocked", str(objects["PrometheusRule"]))


class Dockerfile(ContainerTest):
    def test_the_image_built_from_source_serves_a_jvm(self):
        user = "--user=65532:65532"
        jvm = self.jvm(user)
        options = ["--no-healthcheck", f"--pid=container:{jvm}"]
        exporter = self.container(*options, IMAGE_FROM_SOURCE)
        eventually(lambda: self.samples(exporter, "jvm_threads_current"))


class Cargo(unittest.TestCase):
    def install_and_serve(self, *source):
        root = scratch(self)
        # The question is only whether all is there, so nothing is optimised.
        options = ["--locked", "--debug", "--target-dir", PROJECT / "target/install"]
        options += ["--config", "profile.dev.package.shm_exporter.opt-level=0"]
        run("cargo", "install", *options, "--root", root, *source, cwd=root)
        serve_a_jvm(self, root / "bin/shm_exporter")

    def test_from_the_packaged_crate(self):
        directory = scratch(self)
        options = [
            "--locked",
            "--no-verify",
            "--allow-dirty",
            "--target-dir",
            directory,
        ]
        run("cargo", "package", "-p", "shm_exporter", *options, cwd=PROJECT)
        run("tar", "-xf", *directory.glob("package/*.crate"), "-C", directory)
        self.install_and_serve("--path", *directory.glob("shm_exporter-*"))

    def test_from_a_git_url(self):
        # A repository of the working tree, which may hold more than its last commit.
        repository = scratch(self)
        git = ["git", f"--git-dir={repository}/.git", f"--work-tree={PROJECT}"]
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        run("git", "init", repository)
        run(*git, "add", "--all")
        run(*git, *identity, "commit", "--no-verify", "--message=test")
        self.install_and_serve("--git", repository.as_uri(), "shm_exporter")


class Debian(ContainerTest):
    def test_the_static_binary_loads_no_module_to_look_up_a_name(self):
        holder, port = self.container("--no-healthcheck", IMAGE), free_port()
        run("podman", "cp", f"{holder}:/bin/shm_exporter", self.directory)
        binary, config = self.directory / "shm_exporter", self.directory / "nsswitch"
        start(self, binary, f"--web.listen-address=127.0.0.1:{port}")
        eventually(lambda: scrape("shm_exporter_build_info", port))
        # A binary that followed this file would crash, or without that module find no name.
        config.write_text("hosts: myhostname\n")
        script = f"mount --bind {config} /etc/nsswitch.conf && exec {binary} health"
        run(
            "unshare",
            "-m",
            "sh",
            "-c",
            f"{script} --web.listen-address=localhost:{port}",
        )

    def test_the_package_serves_another_users_service_from_inside_its_sandbox(self):
        package = released("*_{}.deb")

        # A systemd of its own, which starts nothing but the journal.
        units = self.volume("units")
        (units / "sysinit.target").write_text("[Unit]\nDefaultDependencies=no\n")
        (units / "bare.target").write_text("[Unit]\nWants=systemd-journald.service\n")
        (units / "shop.service").write_text(
            f"[Service]\nUser=nobody\nPrivateTmp=yes\nExecStart={JAVA} /apps/Shop.java\n"
        )
        host = self.container(
            "--systemd=always",
            "--cap-add=SYS_ADMIN,SYS_PTRACE,DAC_READ_SEARCH,MKNOD",
            "--security-opt=seccomp=unconfined",
            *["-v/usr:/usr:O", "-v/etc:/etc:O", f"-v{units}:/etc/systemd/system"],
            *[f"-v{package}:/package.deb:ro", f"-v{DEPLOY}/compose/apps:/apps:ro"],
            *[SKELETON, "/lib/systemd/systemd", "--unit=bare.target"],
        )

        def inside(script, check=True):
            return run("podman", "exec", host, "sh", "-ec", script, check=check)

        eventually(
            lambda: inside("systemctl is-active bare.target", False) == "active\n"
        )
        inside("mkdir -p /var/lib/dpkg /var/log /var/tmp; rm -f /usr/sbin/policy-rc.d")
        inside("dpkg --force-depends --install /package.deb; systemctl start shop")
        (sample,) = eventually(lambda: self.samples(host, "jvm_threads_current"))
        self.assertEqual(sample.labels["unit"], "shop.service")
        self.assertEqual(inside("systemd-analyze verify shm_exporter.service"), "")
        self.assertEqual(inside("systemctl is-enabled shm_exporter"), "enabled\n")
        self.assertIn("check\\-config", inside("zcat $(man -w shm_exporter)"))

        inside("systemctl reload shm_exporter")
        reloads = "shm_exporter_config_reloads_total"
        eventually(lambda: any(it.value for it in self.samples(host, reloads)))
        inside("dpkg --purge shm-exporter; ! systemctl is-active shm_exporter")
