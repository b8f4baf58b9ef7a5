"""The manual is short, its links resolve, and whatever it shows works.

A block's kind says how it is tested:

    conf        `gputide check` accepts it without a warning
    scenario    `gputide replay` runs it
    sh          each command runs in the lab, or COVERED names the longer test that covers it
    python      it runs in the lab if it calls gputide; else its lines are in tests/training
    json, yaml  it parses
    text, c     not at all
"""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

import lab
from losses import launch

ROOT = lab.SOURCE_ROOT
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKDOWN = sorted({*MANUAL, *ROOT.glob("*.md"), *(
    page for folder in ("conf", "deploy", "tests") for page in (ROOT / folder).rglob("*.md"))})
KINDS = {"conf", "scenario", "sh", "python", "json", "yaml", "text", "c"}
FENCE = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.M)

# These change the host, take long, or need something that the lab lacks.
COVERED = {
    r"autotools/(quickstart|setup|test)( \w+)*": ".ci/run",
    r"sudo apt-get (install build-essential|build-dep \./)|dpkg-buildpackage -b --no-sign":
        "tests/system/packages.py::test_from_the_debian_package",
    r"sudo apt-get install \.\./gputide_\*\.deb":
        "tests/system/upgrade.py::test_configuration_journal_and_behaviour_are_kept",
    r"autoreconf --install|\./configure && make -j\S+|sudo make install":
        "tests/system/packages.py::test_from_a_git_url",
    r"sudo systemd-sysusers|sudo systemctl daemon-reload": "tests/check-install",
    r"sudo systemctl enable --now gputide":
        "tests/system/service/test_service.py::test_systemd_hears_each_phase",
    r"buildah (build|push) .*|kubectl -n gputide exec gputide-0 -- gputide \w+":
        "tests/system/image.py::test_a_dry_run_goes_live_by_an_upgrade_and_resizes_a_job",
    r"gputide replay conf/examples/synthetic\.conf --compare": "tests/system/service/test_replay.py"
        "::test_the_example_is_labelled_and_nothing_in_time_beats_its_optimum",
    # Run as shown, it would ask a cloud's metadata address.
    r".*gputide watch-vm .*": "tests/system/inputs/test_watch_vm.py"
        "::test_a_notice_is_copied_to_the_node_and_outlasts_a_fault",
}
RUNNABLE = re.compile(r"(sudo (-u gputide )?)?(\./)?"
                      r"(gputide|kubectl|helm|cat|echo|install|openssl|rm|sqlite3|umask) ")

# Stands first on PATH. It names the lab's configuration, and keeps init's off a fixed port.
GPUTIDE = """#!/bin/bash
set -o pipefail
words="$* "
case "${{words%% -- *}} " in
init*) {program} "$@" | sed s/:9842/:{port}/ ;;
demo* | -* | *" -c "*) exec {program} "$@" ;;
*) exec {program} "$1" -c {config} "${{@:2}}" ;;
esac
"""


class Block(NamedTuple):
    page: Path
    place: str
    kind: str
    text: str


def blocks(pages, *kinds):
    for page in pages:
        text = page.read_text()
        for found in FENCE.finditer(text):
            line = text.count("\n", 0, found.start()) + 1
            if not kinds or found[2] in kinds:
                yield Block(page, f"{page.relative_to(ROOT)}:{line}", found[2],
                            textwrap.dedent(found[3]))


def commands(block):
    """Each without its comment, and with its continued lines or its here-document."""
    whole = r"^.*<<'?(\w+)'?.*\n(?s:.*?)^\1$|^.+"
    for found in re.finditer(whole, re.sub(r" *\\\n *", " ", block.text), re.M):
        command = found[0] if found[1] else re.sub(r"(^|\s+)# .*", "", found[0])
        if command:
            yield command


def is_covered(command):
    return any(re.fullmatch(pattern, command) for pattern in COVERED)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


def test_it_is_short():
    assert len(MANUAL) - 1 <= 18
    assert sum(len(page.read_text().split()) for page in MANUAL) <= 26000


def test_every_link_resolves():
    broken = []
    for page in MARKDOWN:
        for link in re.findall(r"\]\((?!\w+://)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / (path or page.name)
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    for page in ROOT.glob("docs/man/*.in"):
        broken += [f"{page.name}: {name}" for name in re.findall(r"\w+\.md\b", page.read_text())
                   if not (ROOT / "docs" / name).exists()]
    assert broken == []


def test_the_readme_leads_to_every_page():
    assert [page.name for page in MANUAL[1:] if f"(docs/{page.name})" not in prose(MANUAL[0])] == []


def test_every_block_has_a_kind():
    assert [block.place for block in blocks(MARKDOWN) if block.kind not in KINDS] == []
    assert [page.name for page in MARKDOWN if "```" in prose(page)] == []


def test_data_parses():
    for block in blocks(MARKDOWN, "json", "yaml"):
        assert (json.loads if block.kind == "json" else yaml.safe_load)(block.text), block.place


def configurations():
    for path in sorted([*ROOT.glob("conf/*.conf"), *ROOT.glob("conf/recipes/*.conf")]):
        yield str(path.relative_to(ROOT)), path.read_text()
    for block in blocks(MARKDOWN, "conf"):
        yield block.place, block.text


def with_stand_ins(agent, text):
    """Points the secret files and the folder that an example names at ones that exist."""
    url = agent.write("url", "https://example.com/hook\n")
    secret = agent.write("secret", "whsec_" + "c2VjcmV0" * 4 + "\n")
    files = {"include_dir": agent.write("conf.d/empty.conf", "").parent, "url_file": url,
             "ca_file": lab.authority().cert, "cert_file": lab.authority().loopback.cert,
             "key_file": lab.authority().loopback.key}
    return re.sub(r'\b(\w+_file|include_dir)\s*=\s*"[^"]*"',
                  lambda key: f'{key[1]} = "{files.get(key[1], secret)}"', text)


def test_every_configuration_is_valid(agent):
    verdicts = {}
    for place, text in configurations():
        agent.configure(with_stand_ins(agent, text))
        report = agent.json("check", status=None)
        verdicts[place] = report["errors"] + report["warnings"]
    assert any(place.startswith("docs/") for place in verdicts)
    assert {place: faults for place, faults in verdicts.items() if faults} == {}


def test_every_configuration_with_a_policy_is_version_2():
    """A recipe is one of several files, of which only the main one may set `version`."""
    assert [place for place, text in configurations()
            if re.search(r"^policies", text, re.M) and "version = 2;" not in text
            and not place.startswith("conf/recipes/")] == []


def test_every_scenario_replays(agent):
    shutil.copytree(ROOT / "conf/examples", agent.folder, dirs_exist_ok=True)
    for block in blocks(MANUAL, "scenario"):
        assert agent.json("replay", agent.write("scenario.conf", block.text)), block.place


def calls_gputide(block):
    return '"gputide"' in block.text


def test_lines_for_a_training_script_are_in_one_that_is_run():
    def code(text):
        return {re.sub(r"(^|\s+)# .*", "", line).strip() for line in text.splitlines()}

    known = {"", "..."}.union(*(code(script.read_text())
                                for script in ROOT.glob("tests/training/*.py")))
    assert {block.place: code(block.text) - known for block in blocks(MANUAL, "python")
            if code(block.text) - known and not calls_gputide(block)} == {}


def test_every_command_is_run_or_covered():
    shown = [(block.place, command) for block in blocks(MANUAL, "sh")
             for command in commands(block)]
    assert [(place, command) for place, command in shown
            if not is_covered(command) and not RUNNABLE.match(command)] == []
    for pattern, test in COVERED.items():
        path, _, name = test.partition("::")
        assert name in (ROOT / path).read_text(), test
        assert any(re.fullmatch(pattern, command) for _, command in shown), f"unused: {pattern}"


class Reader:
    """Types one page's commands, in a folder that looks like a checkout."""

    def __init__(self, cluster, agent):
        self.folder, self.background = lab.scratch_folder("reader"), []
        self.etc = self.folder / "etc"
        self.etc.mkdir()
        for name in ("conf", "deploy", "tests"):
            (self.folder / name).symlink_to(ROOT / name)
        for name in ("kubectl", "helm"):
            (self.folder / name).symlink_to(lab.find_program(name))
        for name in ("gputide.conf", "edited.conf"):
            shutil.copy(agent.config_path, self.folder / name)
        wrapper = GPUTIDE.format(program=shlex.quote(agent.program), port=lab.free_port(),
                                 config=agent.config_path)
        for name, script in (("gputide", wrapper), ("evaluate.sh", "#!/bin/sh\n")):
            (self.folder / name).write_text(script)
            (self.folder / name).chmod(0o755)
        self.env = {**agent.env, "PATH": f"{self.folder}:{agent.env['PATH']}",
                    "KUBECONFIG": str(cluster.kubeconfig)}
        self.rewrites = {r"^sudo (-u gputide )?| -g gputide": "", "/etc/gputide": str(self.etc),
                         "/var/lib/gputide": str(agent.state_dir)}

    def run(self, *command):
        start = time.monotonic()
        result = subprocess.run(command, cwd=self.folder, env=self.env, timeout=60, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT)
        print(f"{time.monotonic() - start:.1f} s: {shlex.join(command)}\n{result.stdout}")
        assert result.returncode == 0 and "Sanitizer" not in result.stdout, \
            f"{shlex.join(command)} ended with status {result.returncode}:\n{result.stdout}"
        return result.stdout

    def type(self, command):
        for pattern, replacement in self.rewrites.items():
            command = re.sub(pattern, replacement, command)
        if not command.endswith("&"):
            self.run("bash", "-o", "pipefail", "-c", command)
            return
        service = lab.Process(["bash", "-c", f"exec {command[:-1]}"], self.folder / "log", self.env)
        self.background.append(service)
        service.wait_until(lambda: json.loads(subprocess.run(
            ["./gputide", "status", "--json", "-c", "gputide.conf"], cwd=self.folder, env=self.env,
            capture_output=True).stdout or "{}").get("ready"), timeout=60)

    def follow(self, block):
        if block.kind == "sh":
            for command in commands(block):
                if RUNNABLE.match(command) and not is_covered(command):
                    self.type(command)
            self.try_installed_kubeconfig()
        elif calls_gputide(block):
            self.run("/usr/bin/python3", "-c", "def train(): pass\n" + block.text)

    def try_installed_kubeconfig(self):
        if (self.etc / "kubeconfig").exists():
            (self.etc / "gputide.conf").write_text(lab.render_config({
                "kubernetes": {"kubeconfig": "kubeconfig", "namespaces": ("ml",)},
                "state_dir": "state", "policies": [{"name": "all", "selector": "team"}]}))
            assert "ml/bert" in self.run("gputide", "check", "--live", "-c", "etc/gputide.conf")
            (self.etc / "kubeconfig").unlink()

    def close(self):
        for service in self.background:
            service.kill()


@pytest.fixture
def service(cluster, exporter, webhook, agent):
    """It manages ml/bert, which runs on node-0 to node-3. Four more nodes are free."""
    cluster.add_namespace("ml")
    cluster.namespace = "ml"
    cluster.add_nodes(4)
    launch(cluster, lab.indexed_job("bert", 4), 4)
    cluster.add_nodes(4)
    exporter.reset("ml", cluster.kubelet.pods)
    exporter.set_job("bert", util=90)
    prices = agent.write("prices.csv", "instance_type,price,on_demand\ng5.xlarge,0.4,1.0\n")
    agent.start({
        "version": 2, "mode": "enforce", "kubernetes": cluster.config(),
        "prices": [{"provider": "file", "path": str(prices)}],
        "gpu": {"provider": "exporter", "urls": (exporter.metrics_url,), "poll": "1s"},
        "alerts": [{"name": "ops", "url": webhook.url, "secret": webhook.secret}],
        "policies": [{"name": "research", "selector": "team=research", "min": 2, "max": 8}]})
    yield agent
    # The control plane is shared with later tests.
    for kind in ("ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role", "Secret",
                 "ServiceAccount", "Namespace"):
        for namespace in ("default", "kube-system"):
            cluster.delete(kind, "gputide", namespace)


def take_annotations_back(cluster):
    given = cluster.get("Job", "bert")["metadata"]["annotations"]
    cluster.patch("Job", "bert", {"metadata": {"annotations": {
        **dict.fromkeys(given), **lab.indexed_job("bert", 4)["metadata"]["annotations"]}}})


def test_every_page_can_be_followed(cluster, service):
    failures = {}
    for page in MANUAL:
        if not (steps := list(blocks([page], "sh", "python"))):
            continue
        cluster.wait_running("bert", 4)
        with contextlib.closing(Reader(cluster, service)) as reader:
            for block in steps:
                try:
                    reader.follow(block)
                except (AssertionError, subprocess.TimeoutExpired) as failure:
                    failures[block.place] = str(failure)
        take_annotations_back(cluster)
    assert not failures, "\n".join(f"{place}: {text}" for place, text in failures.items())
