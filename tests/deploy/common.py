import json
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

PROJECT = Path(__file__).resolve().parents[2]
DEPLOY = PROJECT / "deploy"
CHART = DEPLOY / "helm/shm-exporter"
DIST = PROJECT / "target/dist"


def run(*words, check=True, **options):
    """Returns what the command printed, on either stream."""
    done = subprocess.run(
        [str(word) for word in words],
        check=False,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )
    assert done.returncode == 0 or not check, f"{words}: {done.stdout}"
    return done.stdout


def released(pattern):
    """The file of `scripts/release` that matches, with {} for this host's architecture."""
    architecture = run("dpkg", "--print-architecture").strip()
    paths = list(DIST.glob(pattern.format(architecture)))
    assert len(paths) == 1, f"{DIST} has no {pattern}; run scripts/release"
    return paths[0]


def scratch(test):
    directory = Path(test.enterContext(tempfile.TemporaryDirectory(dir="/var/tmp")))
    directory.chmod(0o755)
    return directory


def start(test, *words):
    process = subprocess.Popen(
        [str(word) for word in words],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    test.addCleanup(process.wait)
    test.addCleanup(process.kill)
    return process


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def eventually(attempt):
    deadline = time.monotonic() + 60
    while not (result := attempt()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return result


def render(*options):
    """The chart's objects by their kind."""
    text = run("helm", "template", "test", CHART, *options)
    return {item["kind"]: item for item in yaml.safe_load_all(text)}


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": list(objects)})


def scrape(name, port=19810, prefix=()):
    """The samples of one name; none while nothing answers."""
    url = f"http://127.0.0.1:{port}/metrics"
    body = run(*prefix, "curl", "-s", "--noproxy", "*", url, check=False)
    families = text_string_to_metric_families(body)
    return [it for family in families for it in family.samples if it.name == name]
