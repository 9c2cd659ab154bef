"""What Grafana does between a dashboard's JSON and the frames that a panel draws."""

import json
import os
import re
import subprocess
from pathlib import Path
from string import Template

from tests.support.programs import require
from tests.support.prometheus import DEPLOY

DASHBOARDS = {
    path.stem: json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*"))
}
VERSION = "13.2.3"

_PACKAGES = (f"@grafana/data@{VERSION}", "jsdom@26", "react@19", "react-dom@19")


class Viewer:
    """A dashboard, open at one moment, with its default variables but for `chosen`."""

    def __init__(self, name, prometheus, time, **chosen):
        self.panels = {panel["title"]: panel for panel in DASHBOARDS[name]["panels"]}
        self._prometheus, self._time = prometheus, time
        self._values = {"__rate_interval": "20s"}
        for variable in DASHBOARDS[name]["templating"]["list"]:
            if variable["type"] == "query":
                self._values[variable["name"]] = self._choose(variable, chosen)

    def query(self, expression):
        return self._prometheus.query(
            Template(expression).substitute(self._values), time=self._time
        )

    def frames(self, panel):
        """As the Prometheus data source makes them for queries in the format `table`."""
        return [self._table(t) for t in panel["targets"] if t.get("format") == "table"]

    def _choose(self, variable, chosen):
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        options = sorted({labels[label] for labels, _ in self.query(series)})
        assert options, f"${variable['name']} has no values"
        if variable["includeAll"]:
            return "|".join(options)
        wanted = chosen.get(variable["name"], variable["current"].get("value", options[0]))
        assert wanted in options, options
        return wanted

    def _table(self, target):
        found = self.query(target["expr"])
        names = sorted({name for labels, _ in found for name in labels})
        columns = [
            ("Time", "time", [self._time * 1000] * len(found)),
            *((name, "string", [labels.get(name, "") for labels, _ in found]) for name in names),
            (f"Value #{target['refId']}", "number", [value for _, value in found]),
        ]
        fields = [{"name": name, "type": kind, "values": values} for name, kind, values in columns]
        return {"refId": target["refId"], "fields": fields}


def transformed(panels):
    """For each (panel, its frames), the frames after its transformations in `@grafana/data`."""
    jobs = [
        {
            "transformations": panel.get("transformations", []),
            "frames": frames,
            "units": re.findall(r'"unit"(?:, "value")?: "(.*?)"', json.dumps(panel)),
        }
        for panel, frames in panels
    ]
    command = [_node(), Path(__file__).with_name("transform.cjs")]
    environment = os.environ | {"NODE_PATH": str(install() / "node_modules")}
    results = json.loads(_run(command, input=json.dumps(jobs), env=environment))
    assert [name for result in results for name in result["unknown"]] == []
    return [result["frames"] for result in results]


def install():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "monitor-tests"
    home = cache / f"grafana-data-{VERSION}"
    if not (home / "installed").exists():
        home.mkdir(parents=True, exist_ok=True)
        lean = ["--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund"]
        _run([require("npm"), "install", "--prefix", home, *lean, *_PACKAGES])
        (home / "installed").touch()
    return home


def _node():
    node = require("node")
    if _run([node, "--print", "process.features.require_module"]).strip() != "true":
        require("Node.js 20.19 or later")
    return node


def _run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
