"""A real Prometheus scrapes the real daemon, and is asked every query of the rules and the dashboard."""

import json
import re
import shutil
import socket
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import tomllib
import yaml
from harness import DEPLOY, SPIKELINE, run, running, serving, until, write_session

PROMETHEUS = DEPLOY / "prometheus"
[GROUP] = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]
PANELS = json.loads((DEPLOY / "grafana/spikeline.json").read_text())["panels"]
TARGETS = [target for panel in PANELS for target in panel["targets"]]


def for_prometheus(expression):
    return expression.replace('="$instance"', '=~".+"').replace("$__rate_interval", "1m")


def test_promtool_accepts_the_configuration_and_the_dashboards_queries(tmp_path):
    run("promtool", "check", "config", PROMETHEUS / "prometheus.yml")
    rules = [{"record": f"panel_{n}", "expr": for_prometheus(each["expr"])} for n, each in enumerate(TARGETS)]
    (tmp_path / "rules.yml").write_text(yaml.dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    run("promtool", "check", "rules", tmp_path / "rules.yml")


def test_every_alert_fires_when_it_should_and_only_then():
    run("promtool", "test", "rules", PROMETHEUS / "alerts.test.yml")
    tested = re.findall(r'alertname="(\w+)"', (PROMETHEUS / "alerts.test.yml").read_text())
    assert set(tested) == {rule["alert"] for rule in GROUP["rules"]}


@pytest.fixture(scope="module")
def query(tmp_path_factory):
    """Of a Prometheus with the shipped configuration, whose daemon has keys and is calibrated."""
    home = shutil.copytree(PROMETHEUS, tmp_path_factory.mktemp("monitoring") / "home")
    run(SPIKELINE, "keygen", home)
    (home / "spikeline.token").write_text(tomllib.loads((home / "client.toml").read_text())["token"] + "\n")
    flags = ["--predictions=tcp://127.0.0.1:0", "--state-dir", home / "state", "--keys", home / "daemon.toml"]
    with serving(SPIKELINE, "serve", *flags) as (_, http):
        replay = ["replay", write_session(home / "session.npz"), "--lockstep", "--calibrate-after=16"]
        run(SPIKELINE, *replay, "--http", http, "--keys", home / "client.toml")
        config = (home / "prometheus.yml").read_text().replace("127.0.0.1:5572", http)
        (home / "prometheus.yml").write_text(re.sub(r"# ( *\w+:)", r"\1", config))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"

        def query(expression):
            asked = urlencode({"query": for_prometheus(expression)})
            with urlopen(f"http://{address}/api/v1/query?{asked}") as answer:
                return json.load(answer)["data"]["result"]

        def scraped_twice():
            with suppress(OSError):
                return query("rate(spikeline_frames_total[1m])")

        flags = [f"--config.file={home}/prometheus.yml", f"--storage.tsdb.path={home}/data"]
        with running("prometheus", *flags, f"--web.listen-address={address}"):
            until(scraped_twice)
            yield query


def test_every_series_that_a_rule_reads_exists(query):
    for rule in GROUP["rules"]:
        selectors = re.findall(r"\b(?:spikeline_\w+|up\b)(?:\{.*?\})?", rule["expr"])
        assert selectors and all(map(query, selectors)), rule["alert"]
    assert not query("spikeline_no_such_metric")


def test_every_panel_has_data_and_the_labels_of_its_legend(query):
    for target in TARGETS:
        series = query(target["expr"])
        assert series, target["expr"]
        assert set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", ""))) <= set(series[0]["metric"])
