"""The container image, run as the chart would have it, resizes a job.

It needs root and an image that is built, so it is not among the tests that run by default:

    buildah build -t gputide .
    GPUTIDE_IMAGE=$(buildah mount "$(buildah from gputide)") \\
        autotools/system-test tests/system/image.py

No kubelet runs here, so this takes its part: the mounts, the user and the environment.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import urllib.request

import lab
from chart import SHRINKS, Release, project
from losses import launch

ACCOUNT = "var/run/secrets/kubernetes.io/serviceaccount"


class Container:
    def __init__(self, cluster):
        self.root = lab.scratch_folder("root") / "image"
        shutil.copytree(os.environ["GPUTIDE_IMAGE"], self.root, symlinks=True)
        self.env = {"PATH": "/usr/bin", "HOME": "/var/lib/gputide",
                    "KUBERNETES_SERVICE_HOST": "127.0.0.1",
                    "KUBERNETES_SERVICE_PORT": str(cluster.plane.port)}
        self.mounts, self.user = {}, "65532:65532"

    def mount(self, path, mode):
        self.mounts[path] = folder, _ = lab.scratch_folder("volume"), mode
        (self.root / path).mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, int(self.user.split(":")[1]))
        folder.chmod(0o2775)
        return folder

    def command(self, *arguments):
        steps = [("mount", "--bind", "-o", "ro", self.root, self.root),
                 *(("mount", "--bind", "-o", mode, folder, self.root / path)
                   for path, (folder, mode) in self.mounts.items()),
                 ("exec", "setpriv", "--no-new-privs", lab.find_program("chroot"),
                  f"--userspec={self.user}", "--groups=", self.root, "gputide", *arguments)]
        return ["unshare", "--mount", "sh", "-ec",
                "\n".join(shlex.join(map(str, step)) for step in steps)]

    def run(self, *arguments):
        result = subprocess.run(self.command(*arguments), env=self.env, text=True,
                                capture_output=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


def test_a_dry_run_goes_live_by_an_upgrade_and_resizes_a_job(cluster):
    def role(path):
        shutil.copy(path, container.root / "asked.conf")
        return container.run("rbac", "-c", "/asked.conf")

    def answers(probe):
        path, port = spec[probe]["httpGet"]["path"], spec["ports"][0]["containerPort"]
        return urllib.request.urlopen(f"http://127.0.0.1:{port}{path}").status == 200

    cluster.add_nodes(4)
    launch(cluster, lab.indexed_job("bert", 4), 4)
    container = Container(cluster)
    with contextlib.closing(Release(cluster)) as release:
        release.install({"policies": [SHRINKS]}, lambda path: "")
        pod = release.pods(1)[0]["spec"]
        spec, = pod["containers"]
        assert spec["securityContext"]["readOnlyRootFilesystem"]
        container.user = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
        volumes = {each["name"]: container.mount(each["mountPath"][1:],
                                                 "ro" if each.get("readOnly") else "rw")
                   for each in spec["volumeMounts"]}
        project(volumes["config"], release.files())
        project(container.mount(ACCOUNT, "ro"),
                {"token": release.token(), "ca.crt": lab.authority().cert.read_text(),
                 "namespace": release.namespace})

        service = lab.Process(container.command(*spec["args"]),
                              lab.scratch_folder("log") / "gputide.log", container.env)
        try:
            service.wait_until(lambda: answers("livenessProbe") and answers("readinessProbe"))
            lab.wait_for(lambda: "would" in container.run("log"), "the dry run's decision")
            assert cluster.size("Job", "bert") == 4
            for command in ("check", "doctor", "status", "explain bert", "report", "pause",
                            "resume", "hold --list", "reload", "demo"):
                assert container.run(*command.split())

            release.install({"mode": "enforce", "policies": [SHRINKS]}, role)
            lab.wait_for(lambda: release.may("patch", "batch", "jobs", cluster.namespace), "a role")
            project(volumes["config"], release.files())
            cluster.wait_size("Job", "bert", 2)
            cluster.wait_running("bert", 2)
        finally:
            service.kill()
            print(service.log())
