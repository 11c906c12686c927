"""The memory limits and images of the Dask services, and the directory of Prefect's UI."""

import re
from pathlib import Path

import yaml
from dask.utils import parse_bytes

INFRA_DIRECTORY = Path(__file__).parents[2] / "infra"


def load_cluster_container(role):
    cluster, _ = yaml.safe_load_all((INFRA_DIRECTORY / "dask-cluster.yaml").read_text())
    (container,) = cluster["spec"][role]["spec"]["containers"]
    return container


def load_compose_services():
    return yaml.safe_load((INFRA_DIRECTORY / "compose.yaml").read_text())["services"]


def test_a_worker_pod_may_use_all_of_its_memory():
    worker = load_cluster_container("worker")
    dask_limit = worker["args"][worker["args"].index("--memory-limit") + 1]
    assert parse_bytes(dask_limit) == parse_bytes(worker["resources"]["limits"]["memory"])


def test_a_compose_worker_has_the_memory_that_training_needs():
    command = load_compose_services()["dask-worker"]["command"]
    (default_limit,) = re.findall(r"--memory-limit \$\{\w+:-(\w+)\}", command)
    assert parse_bytes(default_limit) > parse_bytes("6GB")


def test_the_schedulers_have_the_image_of_their_workers():
    services = load_compose_services()
    assert services["dask-scheduler"]["image"] == services["dask-worker"]["image"]
    assert load_cluster_container("scheduler")["image"] == load_cluster_container("worker")["image"]


def test_the_image_keeps_prefects_ui_in_the_home_directory_of_its_user():
    dockerfile = (INFRA_DIRECTORY / "Dockerfile").read_text()
    assert "PREFECT_SERVER_UI_STATIC_DIRECTORY=/home/morfast/" in dockerfile
