"""The files in deploy/ and beside it, as the programs that read them see them."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from deploy.generate import generated_files
from monitor.config.load import load_config, make_config
from monitor.config.settings import Auth
from monitor.service.access import read_token
from tests.deploy.grafana import DASHBOARDS, VERSION
from tests.support.process import ROOT
from tests.support.programs import require
from tests.support.prometheus import DEPLOY, RULE_FILES, promtool, read_yaml, rules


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
    promtool("check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    promtool("check", "rules", *RULE_FILES)


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_are_described_and_final_figures_are_dated(name):
    panels = DASHBOARDS[name]["panels"]
    assert all(panel["description"] for panel in panels)
    dated = [panel for panel in panels if "window_end_timestamp" in json.dumps(panel["targets"])]
    for panel in panels:
        if any('basis="final"' in target["expr"] for target in panel["targets"]):
            # Where a table or a curve has no room for a date, the first panel gives it.
            has_room = panel["type"] in ("stat", "timeseries")
            assert panel in dated or (not has_room and panels[0] in dated)


def test_a_variable_that_links_carry_has_the_same_choices_on_every_dashboard():
    variables = [own for board in DASHBOARDS.values() for own in board["templating"]["list"]]
    choices = {(own["name"], own["query"]) for own in variables if "model_info" in own["query"]}
    assert len(choices) == len(dict(choices)) > 3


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
    assert services["grafana"]["environment"]["GF_PLUGINS_PREINSTALL_AUTO_UPDATE"] == "false"


def test_compose_mounts_files_that_exist_and_settings_that_load(services, monkeypatch):
    for name, service in services.items():
        mounts = {
            v["target"]: ROOT / v["source"]
            for v in service.get("volumes", ())
            if v["type"] == "bind"
        }
        assert all(path.exists() for path in mounts.values()), name
        if "build" in service and service["command"]:
            with monkeypatch.context() as patch:
                for key, value in service["environment"].items():
                    patch.setenv(key, value)
                config = load_config(mounts[service["command"][-1]])
            assert config.labels, name
            assert bool(config.cluster) == ("profiles" in service), name
            assert (
                not config.cluster
                or config.cluster.deltas_topic in services["deltas-topic"]["command"]
            )


def test_compose_makes_one_token_for_every_server_and_for_prometheus(services, tmp_path):
    def volume_at(service, file):
        mounts = {own["target"]: own["source"] for own in services[service]["volumes"]}
        return mounts[str(Path(file).parent)], Path(file).name

    _, script, made = services["token"]["entrypoint"]
    readers = [
        (name, services[name]["environment"]["MONITOR_AUTH__TOKEN_FILE"])
        for name, service in services.items()
        if (service.get("command") or [""])[0] in ("run", "worker")
    ]
    assert len(readers) == 3
    for job in read_yaml(DEPLOY / "prometheus/prometheus.yml")["scrape_configs"]:
        readers.append(("prometheus", job["authorization"]["credentials_file"]))
    for name, file in readers:
        assert volume_at(name, file) == volume_at("token", made)
        assert services[name]["depends_on"]["token"]["condition"].endswith("successfully")

    def token(name):
        (source,) = (v["source"] for v in services["token"]["volumes"] if v["target"] == script)
        output(sys.executable, source, tmp_path / name)
        return read_token(Auth(token_file=tmp_path / name))

    assert token("first") == token("first") != token("second")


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
        secrets = {own["secretRef"]["name"] for own in container["envFrom"]}
        assert ("monitor-buckets" in secrets) == (command == "run")
        assert settings["metadata"]["name"] in json.dumps(pod["spec"]["volumes"])
        (service,) = (
            s for s in of_kind("Service") if s["spec"]["selector"] == pod["metadata"]["labels"]
        )
        labels = service["metadata"]["labels"]
        assert scraper["spec"]["selector"]["matchLabels"].items() <= labels.items()
        assert labels[scraper["spec"]["jobLabel"]].split("-")[0] == "monitor"

        credentials = scraper["spec"]["endpoints"][0]["authorization"]["credentials"]
        (volume,) = (own for own in pod["spec"]["volumes"] if "secret" in own)
        (mount,) = (own for own in container["volumeMounts"] if own["name"] == volume["name"])
        file = f"{mount['mountPath']}/{credentials['key']}"
        assert volume["secret"] == {"secretName": credentials["name"]}
        assert {"name": "MONITOR_AUTH__TOKEN_FILE", "value": file} in container["env"]

        (policy,) = (own["spec"] for own in of_kind("NetworkPolicy"))
        (selector,), (allowed,) = policy["podSelector"]["matchExpressions"], policy["ingress"]
        assert pod["metadata"]["labels"][selector["key"]] in selector["values"]
        assert allowed["ports"][0]["port"] == container["ports"][0]["containerPort"]
        assert [peer["podSelector"]["matchLabels"] for peer in allowed["from"]] == [
            {"app.kubernetes.io/name": "prometheus"}
        ]
    assert not of_kind("Secret")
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
        runbook = archive.read("monitor/outputs/page/assets/runbook.md")
    assert runbook == (ROOT / "docs/runbook.md").read_bytes()
