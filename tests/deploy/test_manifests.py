"""The manifests, before the tools that will read them."""

import json
import re
import secrets
import unittest

import yaml
from common import (
    CHART,
    DEPLOY,
    as_list,
    eventually,
    free_port,
    render,
    run,
    scratch,
    start,
)


class Manifests(unittest.TestCase):
    def api_server(self):
        """Returns the start of a kubectl command. It has no node, so it runs no pod."""
        directory, token = scratch(self), secrets.token_hex()
        (directory / "tokens").write_text(f"{token},admin,1,system:masters\n")
        run("openssl", "genrsa", "-out", directory / "key", "2048")
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        port = free_port()
        etcd = {
            "data-dir": directory / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
        }
        server = {
            "etcd-servers": clients,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "cert-dir": directory,
            "token-auth-file": directory / "tokens",
            "service-account-key-file": directory / "key",
            "service-account-signing-key-file": directory / "key",
            "service-account-issuer": "https://127.0.0.1",
            "disable-admission-plugins": "ServiceAccount",
        }
        for program, flags in (("etcd", etcd), ("kube-apiserver", server)):
            start(
                self, program, *(f"--{name}={value}" for name, value in flags.items())
            )
        kubectl = [
            "kubectl",
            f"--server=https://127.0.0.1:{port}",
            f"--token={token}",
            f"--certificate-authority={directory}/apiserver.crt",
            f"--cache-dir={directory}",
        ]
        eventually(lambda: run(*kubectl, "get", "--raw=/readyz", check=False) == "ok")
        return kubectl

    def test_an_api_server_accepts_the_chart_and_the_sidecars_are_restricted(self):
        kubectl = self.api_server()
        create = [*kubectl, "create", "--dry-run=server", "--validate=strict"]
        run(*kubectl, "create", "namespace", "strict")
        level = "pod-security.kubernetes.io/enforce=restricted"
        run(*kubectl, "label", "namespace", "strict", level)
        run(*create, "-n", "strict", "-f", DEPLOY / "kubernetes")
        unusual = (
            "probeScheme=TCP,priorityClassName=high,kubelet.podLogs=,podAnnotations.a=b"
        )
        for objects in (render(), render("--set", unusual)):
            run(*create, "-f", "-", input=as_list(objects.values()))

        # The level is in force: it refuses the node daemon.
        spec = render()["DaemonSet"]["spec"]["template"]["spec"]
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "a"},
            "spec": spec,
        }
        refusal = run(
            *create, "-n", "strict", "-f", "-", input=as_list([pod]), check=False
        )
        self.assertIn("violates PodSecurity", refusal)

    def test_the_chart_carries_the_configuration_and_the_alerts(self):
        run("helm", "lint", "--strict", CHART)
        config = DEPLOY.parent / "config/fewer-series.toml"
        options = "podMonitor.enabled=true,prometheusRule.enabled=true,podMonitor.labels.release=a"
        objects = render("--set", options, "--set-file", f"config={config}")
        self.assertEqual(
            objects["ConfigMap"]["data"]["shm_exporter.toml"], config.read_text()
        )
        alerts = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
        self.assertEqual(objects["PrometheusRule"]["spec"], alerts)
        self.assertEqual(objects["PodMonitor"]["metadata"]["labels"]["release"], "a")
        self.assertTrue(
            objects["PodMonitor"]["spec"]["podMetricsEndpoints"][0]["honorLabels"]
        )

    def test_given_variables_and_endpoint_keys_are_merged_with_the_charts_own(self):
        variables = [
            {"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "k8s.cluster.name=prod"},
            {"name": "NODE_NAME", "value": "given"},
        ]
        endpoint = {"honorLabels": False, "relabelings": [{"targetLabel": "team"}]}
        monitor = {"enabled": True, "endpoint": endpoint}
        values = {"env": variables, "podMonitor": monitor}
        objects = render("--set-json", json.dumps(values))

        expanded = {}
        for it in objects["DaemonSet"]["spec"]["template"]["spec"]["containers"][0][
            "env"
        ]:
            self.assertNotIn(it["name"], expanded)
            expanded[it["name"]] = re.sub(
                r"\$\((\w+)\)", lambda name: expanded[name[1]], it["value"]
            )
        self.assertEqual(
            expanded["OTEL_RESOURCE_ATTRIBUTES"],
            "host.name=given,k8s.node.name=given,k8s.cluster.name=prod",
        )
        [merged] = objects["PodMonitor"]["spec"]["podMetricsEndpoints"]
        self.assertEqual((merged["port"], merged["honorLabels"]), ("metrics", False))
        targets = [it.get("targetLabel") for it in merged["relabelings"]]
        self.assertEqual(targets, [None, "instance", "team"])

    def test_compose_accepts_its_file_and_finds_what_it_mounts(self):
        text = run("docker-compose", "-f", DEPLOY / "compose/compose.yaml", "config")
        services = yaml.safe_load(text)["services"].values()
        mounts = [
            it
            for service in services
            for it in service["volumes"]
            if it["type"] == "bind"
        ]
        run("ls", *(mount["source"] for mount in mounts))
