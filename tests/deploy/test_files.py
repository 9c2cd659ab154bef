"""The files in deploy/ and beside it, as the programs that read them see them."""

import json
import subprocess
import sys
import zipfile

import pytest
from ruamel.yaml import YAML

from deploy.generate import generated_files
from monitor.config.load import make_config
from tests.deploy.grafana import DASHBOARDS, VERSION
from tests.support.process import ROOT
from tests.support.programs import require
from tests.support.prometheus import DEPLOY, promtool, read_yaml, rules


def output(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_generated_files_are_fresh():
    files = generated_files()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert not stale, "run `make deploy-files`"
    assert set(DEPLOY.glob("grafana/dashboards/*")) <= set(files)


def test_the_prometheus_config_is_valid():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_are_described_and_final_figures_are_dated(name):
    panels = DASHBOARDS[name]["panels"]
    assert all(panel["description"] for panel in panels)
    dated = [panel for panel in panels if "window_end_timestamp" in json.dumps(panel["targets"])]
    for panel in panels:
        if any('basis="final"' in target["expr"] for target in panel["targets"]):
            # Tables and curves have no room for a date: the dashboard's first panel gives theirs.
            assert (panel if panel["type"] in ("stat", "timeseries") else panels[0]) in dated


@pytest.fixture(scope="module")
def services():
    compose = [require("docker-compose"), "--profile", "scale-out"]
    return json.loads(output(*compose, "config", "--format", "json"))["services"]


def test_compose_is_pinned_checked_and_local(services):
    for name, service in services.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        if "build" not in service:
            assert service["image"].partition(":")[2].count(".") == 2, name
        if "build" not in service and "restart" in service:
            assert service["healthcheck"]["test"], name
            assert any(volume["type"] == "volume" for volume in service["volumes"]), name
    assert services["grafana"]["image"].endswith(VERSION)
    assert services["grafana"]["environment"]["GF_AUTH_DISABLE_LOGIN"] == "true"


def test_compose_mounts_files_that_exist_and_settings_that_load(services):
    for name, service in services.items():
        mounts = {
            v["target"]: ROOT / v["source"]
            for v in service.get("volumes", ())
            if v["type"] == "bind"
        }
        assert all(path.exists() for path in mounts.values()), name
        if "build" in service and service["command"]:
            config = make_config(read_yaml(mounts[service["command"][-1]]))
            assert bool(config.cluster) == ("profiles" in service), name
            assert (
                not config.cluster
                or config.cluster.deltas_topic in services["deltas-topic"]["command"]
            )


def test_the_addresses_in_deploy_are_those_of_compose(services):
    prometheus = read_yaml(DEPLOY / "prometheus/prometheus.yml")
    jobs = [*prometheus["scrape_configs"], *prometheus["alerting"]["alertmanagers"]]
    addresses = [t for job in jobs for s in job.get("static_configs", ()) for t in s["targets"]]
    (source,) = read_yaml(DEPLOY / "grafana/provisioning/datasources/prometheus.yml")["datasources"]
    for address in (*addresses, source["url"].removeprefix("http://")):
        host, port = address.split(":")
        assert services[host]["ports"][0]["target"] == int(port)
    assert {n for job in jobs for s in job.get("dns_sd_configs", ()) for n in s["names"]} <= set(
        services
    )


@pytest.mark.parametrize(
    ("overlay", "commands"), [("base", ["run"]), ("scale-out", ["run", "worker"])]
)
def test_kubernetes_resources_fit_together(overlay, commands):
    text = output(require("kubectl"), "kustomize", DEPLOY / "kubernetes" / overlay)
    resources = list(YAML(typ="safe").load_all(text))

    def of_kind(*kinds):
        return [resource for kind in kinds for resource in resources if resource["kind"] == kind]

    (settings,), (scraper,) = of_kind("ConfigMap"), of_kind("ServiceMonitor")
    config = make_config(read_yaml(settings["data"]["monitor.yaml"]))
    assert bool(config.cluster) == ("worker" in commands)
    pods = [workload["spec"]["template"] for workload in of_kind("StatefulSet", "Deployment")]
    for pod, command in zip(pods, commands, strict=True):
        (container,) = pod["spec"]["containers"]
        assert container["args"][0] == command
        assert settings["metadata"]["name"] in json.dumps(pod["spec"]["volumes"])
        (service,) = (
            s for s in of_kind("Service") if s["spec"]["selector"] == pod["metadata"]["labels"]
        )
        labels = service["metadata"]["labels"]
        assert scraper["spec"]["selector"]["matchLabels"].items() <= labels.items()
        assert labels[scraper["spec"]["jobLabel"]].split("-")[0] == "monitor"
    (shipped,) = of_kind("PrometheusRule")
    assert [rule for group in shipped["spec"]["groups"] for rule in group["rules"]] == rules()


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    output(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    files = (p for p in (ROOT / "monitor").rglob("*") if p.is_file() and p.suffix != ".pyc")
    names = {path.relative_to(ROOT).as_posix() for path in files}
    assert "monitor/demo/monitor.yaml" in names
    with zipfile.ZipFile(wheel) as archive:
        assert names <= set(archive.namelist())
