"""The Kubernetes manifests: a real API server takes them, and their commands do what they say."""

import json
import os
import re
import signal
import time

import pytest

from cluster.api_server import ApiServer
from cluster.manifests import KUBERNETES, command_of, example_attributes, named, pod_spec, rendered
from cluster.node import Node
from harness.needs import need_root
from harness.processes import is_mounted, wait_until


def test_a_real_api_server_accepts_every_manifest(berthfs):
    server = ApiServer(berthfs)
    for folder in ["driver", "user", "sidecar"]:
        # No controller runs, so the account that each namespace gets is made here.
        (namespace,) = [item for item in rendered(folder) if item["kind"] == "Namespace"]
        server.kubectl("apply", "-f-", input=json.dumps(namespace).encode())
        server.kubectl("create", "serviceaccount", "default", "-n", namespace["metadata"]["name"])
        applied = server.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k",
                                 KUBERNETES / folder)
        assert len(applied.stdout.splitlines()) == len(rendered(folder))

    def create_pod(namespace, spec, status=0):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}
        return server.kubectl("create", "--dry-run=server", "-n", namespace, "-f-", status=status,
                              input=json.dumps(pod).encode())

    # Admission sees the pods of a DaemonSet or a CronJob only when they are made.
    for name in ["berthfs-driver", "berthfs-keeper", "berthfs-gc"]:
        create_pod("berthfs", pod_spec("driver", name))
    refused = create_pod("workspaces", pod_spec("sidecar", "user-42"), status=1)
    assert 'violates PodSecurity "restricted' in refused.stderr


def test_driver_and_keeper_share_their_directories_and_only_the_keeper_has_credentials():
    def host_paths(role):
        spec = pod_spec("driver", f"berthfs-{role}")
        return {mount["mountPath"]: (volume["hostPath"]["path"], mount.get("mountPropagation"))
                for mount in named(spec["containers"], role)["volumeMounts"]
                if "hostPath" in (volume := named(spec["volumes"], mount["name"]))}

    shared = {"/var/lib/kubelet/pods": ("/var/lib/kubelet/pods", "Bidirectional"),
              "/var/lib/berthfs-csi": ("/var/lib/berthfs-csi", None),
              "/run/berthfs-csi": ("/run/berthfs-csi", None)}
    assert host_paths("keeper") == shared and host_paths("driver").items() > shared.items()
    assert named(rendered("driver"), "berthfs-keeper")["spec"]["updateStrategy"] == {
        "type": "OnDelete"}
    for spec in [pod_spec("driver", "berthfs-driver"), pod_spec("user", "user-42"),
                 named(pod_spec("sidecar", "user-42")["containers"], "workload")]:
        assert not re.search("secret|berthfs-store\"}|cache", json.dumps(spec), re.IGNORECASE)


def test_grace_periods_outlast_the_stores_timeout():
    config = named(rendered("driver"), "berthfs-config")["data"]["berthfs.conf"]
    sidecar = pod_spec("sidecar", "user-42")
    for spec, text in [(pod_spec("driver", "berthfs-keeper"), config), (sidecar, str(sidecar))]:
        timeout = int(re.search(r"timeout ?= ?(\d+)s", text)[1])
        assert spec["terminationGracePeriodSeconds"] >= timeout + 30


def test_the_gc_job_empties_tmp_in_a_dormant_volume_and_frees_its_bytes(berthfs, minio, s3_volume):
    assert example_attributes()["newExpire"] == "tmp=30d"
    pod = Node(berthfs, s3_volume).pod(example_attributes()).publish()
    (pod / "tmp/scratch").write_bytes(os.urandom(1 << 20))
    (pod / "artifacts/report").write_text("kept")
    pod.unpublish()
    job = command_of(named(pod_spec("driver", "berthfs-gc")["containers"], "gc"),
                     {"$(PREFIX)": s3_volume})

    def stored_bytes():
        return sum(minio.objects(s3_volume.split("/", 3)[3]).values())

    berthfs.tool(*job)
    assert berthfs.stored_files(pod.volume).keys() == {"tmp/scratch", "artifacts/report"}
    assert stored_bytes() > 1 << 20
    berthfs("policy", pod.volume, "--expire=tmp=1s", "--keep=0s")
    time.sleep(1.1)
    wait_until(lambda: berthfs.tool(*job) and stored_bytes() < 64 << 10, "gc frees the bytes", 20)
    assert berthfs.stored_files(pod.volume) == {"artifacts/report": b"kept"}
    assert "tmp" in berthfs.stored_tree(pod.volume)


@pytest.fixture
def sidecar_pod(berthfs, s3_volume):
    """Starts the pod as the kubelet would. Its workload saves two seconds after SIGTERM."""
    need_root()
    spec = pod_spec("sidecar", "user-42")
    first, sidecar = spec["initContainers"]
    assert sidecar["restartPolicy"] == "Always", "only a native sidecar is stopped last"
    data = berthfs.new_path("volume") / "data"
    berthfs.tool(*command_of(first, {"/volume/data": data}))
    daemon = berthfs.start_tool(*command_of(sidecar, {
        "/volume/data": data, "/cache/volume": berthfs.new_path("cache"),
        "s3://BUCKET/users/sidecar-workspaces/user-42": s3_volume}))
    probe = command_of(sidecar["startupProbe"]["exec"], {"/volume/data": data})
    wait_until(lambda: berthfs.tool(*probe, status=None).status == 0, "the startup probe passes")
    assert is_mounted(data)
    user = named(spec["containers"], "workload")["securityContext"]["runAsUser"]
    workload = berthfs.start_tool("sh", "-c", """
        trap 'sleep 2; echo last > artifacts/last; exit' TERM
        echo first > artifacts/first; echo started; while sleep 0.1; do :; done""",
                                  cwd=data, user=user, group=user)
    assert workload.stdout.readline() == b"started\n"
    return daemon, workload


def test_the_sidecar_commits_the_workloads_last_save(berthfs, s3_volume, sidecar_pod):
    daemon, workload = sidecar_pod
    for container in workload, daemon:
        container.send_signal(signal.SIGTERM)
        container.wait()
    assert daemon.returncode == 0
    assert all(json.loads(line)["message"] for line in daemon.stderr)
    assert berthfs.stored_files(s3_volume) == {"artifacts/first": b"first\n",
                                               "artifacts/last": b"last\n"}


def test_a_save_after_the_sidecar_was_stopped_fails_aloud(berthfs, s3_volume, sidecar_pod):
    daemon, workload = sidecar_pod
    for container in daemon, workload:
        container.send_signal(signal.SIGTERM)
        container.wait()
    assert daemon.returncode == 0 and b"cannot create artifacts/last" in workload.stderr.read()
    assert berthfs.stored_files(s3_volume) == {"artifacts/first": b"first\n"}
