import errno
import itertools
import threading
import time
from contextlib import nullcontext, suppress

import pytest
from airflow.sdk.io import attach
from fsspec.implementations.memory import MemoryFileSystem

from airflow_rocprof.core.benchmarks import read_benchmark
from airflow_rocprof.core.model.plan import Plan
from airflow_rocprof.core.model.settings import Settings
from airflow_rocprof.core.runs.shards import fetch_results
from airflow_rocprof.core.util.documents import read_document
from airflow_rocprof.core.util.errors import InputError, RocprofError, SetupError
from airflow_rocprof.core.util.files import lock_name
from airflow_rocprof.core.util.locations import join, local_path, location_of
from airflow_rocprof.storage import claims
from airflow_rocprof.storage import remote as _remote
from airflow_rocprof.storage.objects import exists, list_names, remove
from airflow_rocprof.storage.workspace import Workspace
from tests.storage_contract import StoreContract, put, read_tree, write_tree

ROOT = "memory://bucket/root"
PACKAGE = dict.fromkeys(
    ["manifest.json", "index.yaml", "shards/a/result.json", "shards/a/log", "z.db"], "new"
)


class FaultyStore(MemoryFileSystem):
    """Records each change, and first raises the errors in ``faults``, one per request."""

    cachable = False

    def __init__(self):
        super().__init__()
        self.store, self.pseudo_dirs = {}, ["", "/bucket"]
        self.faults, self.changes = iter(()), []

    def _meet_fault(self):
        if fault := next(self.faults, None):
            raise fault

    def info(self, path, **options):
        self._meet_fault()
        return super().info(path, **options)

    def ls(self, path, **options):
        self._meet_fault()
        return super().ls(path, **options)

    def find(self, path, **options):
        """One flat listing, as in S3."""
        self._meet_fault()
        return {key: {"type": "file"} for key in self.store if f"{key}/".startswith(f"{path}/")}

    def put_file(self, source, path):
        self._meet_fault()
        with open(source, "rb") as file:  # noqa: PTH123
            self.pipe_file(path, file.read())
        self.changes.append(("put", path.removeprefix("/bucket/root/")))

    def cp_file(self, source, path):
        self._meet_fault()
        self.pipe_file(path, self.cat_file(source))
        self.changes.append(("put", path.removeprefix("/bucket/root/")))

    def rm_file(self, path):
        self._meet_fault()
        del self.store[path]
        self.changes.append(("delete", path.removeprefix("/bucket/root/")))


@pytest.fixture
def store(monkeypatch):
    store = FaultyStore()
    monkeypatch.setitem(vars(attach("memory")), "fs", store)
    return store


@pytest.fixture
def workspace(tmp_path_factory):
    return Workspace(Settings(), tmp_path_factory.mktemp("scratch"))


class TestMemoryStore(StoreContract):
    @pytest.fixture
    def root(self, store):
        return ROOT


def test_markers_are_removed_first_and_written_last(store, workspace):
    put(ROOT, PACKAGE)

    workspace.publish(write_tree(workspace.draft(ROOT), PACKAGE), ROOT)

    markers = ["manifest.json", "index.yaml", "shards/a/result.json"]
    changes = [(change, name) for change, name in store.changes if name in PACKAGE]
    assert changes[:3] == [("delete", name) for name in markers]
    assert changes[-3:] == [("put", name) for name in reversed(markers)]


def test_a_replacement_that_fails_at_any_request_leaves_a_whole_package(store, workspace):
    old = dict.fromkeys([*PACKAGE, "old.db"], "old")
    draft = write_tree(workspace.draft(ROOT), PACKAGE)

    def content(folder):
        files = {key: file for key, file in store.store.items() if key.startswith(f"{folder}/")}
        return {key.removeprefix(f"{folder}/"): file.getvalue().decode() for key, file in files.items()}

    for healthy in itertools.count():
        store.store.clear()
        put(ROOT, old)
        store.changes.clear()
        store.faults = iter([None] * healthy + [PermissionError("Access Denied")] * 1000)
        with suppress(RocprofError):
            workspace.publish(draft, ROOT)
            break
        store.faults = iter(())
        if sum(change == "put" for change, _ in store.changes) < len(PACKAGE):
            assert content("/bucket/root") == old
        elif content("/bucket/root") not in (old, PACKAGE):
            (staging,) = {key.split("/")[2] for key in store.store} - {"root"}
            assert content(f"/bucket/{staging}").items() >= PACKAGE.items()
            assert content("/bucket/root").get("manifest.json") is None
        workspace.publish(draft, ROOT)
        assert content("/bucket") == {f"root/{name}": "new" for name in PACKAGE}
    assert healthy > 3 * len(PACKAGE)


def test_an_old_plan_never_stands_beside_new_shards(store, workspace):
    put(ROOT, {"plan.json": "old"})
    draft = write_tree(workspace.draft(ROOT), {"plan.json": "new", "z.yaml": "new"})

    workspace.publish(draft, ROOT, replace_folder=False)

    assert store.changes == [("delete", "plan.json"), ("put", "z.yaml"), ("put", "plan.json")]


REQUESTS = {
    "exists": (lambda workspace: exists(join(ROOT, "a/result.json")), True),
    "list_names": (lambda workspace: list_names(ROOT), ["a"]),
    "fetch": (lambda workspace: workspace.fetch(join(ROOT, "a/result.json")).read_text(), "{}"),
    "fetch_inputs": (lambda workspace: len(workspace.fetch_inputs(join(ROOT, "*/*.json"))), 1),
    "fetch_results": (lambda workspace: len(fetch_results(workspace, ROOT, None)), 1),
}


@pytest.mark.parametrize(("ask", "answer"), REQUESTS.values(), ids=REQUESTS)
def test_a_short_outage_is_waited_out(store, workspace, ask, answer):
    put(ROOT, {"a/result.json": "{}"})
    store.faults = iter([ConnectionRefusedError(), OSError(errno.EBUSY, "Service Unavailable")])

    assert ask(workspace) == answer


@pytest.mark.parametrize("ask", [ask for ask, _ in REQUESTS.values()], ids=REQUESTS)
def test_a_long_outage_is_an_error_that_airflow_retries(store, workspace, monkeypatch, ask):
    monkeypatch.setattr(_remote, "PATIENCE_SECONDS", 0)
    store.faults = iter([RuntimeError("no route")] * 10)

    with pytest.raises(RocprofError, match=f"Cannot use {ROOT}.*no route") as caught:
        ask(workspace)

    assert caught.type is RocprofError


def test_an_upload_goes_on_where_the_outage_stopped_it(store, workspace):
    store.faults = iter([None, None, None, TimeoutError()])

    workspace.publish(write_tree(workspace.draft(ROOT), PACKAGE), ROOT)

    assert sorted(store.changes) == [("put", name) for name in sorted(PACKAGE)]
    assert read_tree(workspace.fetch(ROOT)) == PACKAGE


def test_wrong_credentials_are_not_waited_out(store, monkeypatch):
    monkeypatch.setattr(time, "sleep", pytest.fail)
    store.faults = iter([PermissionError("Access Denied")])

    with pytest.raises(RocprofError, match="Access Denied"):
        exists(ROOT)


def test_a_key_cannot_lead_out_of_the_scratch_folder(store, workspace):
    put(ROOT, {"a.db": "a"})
    for key in ("../../../../escaped", "/absolute", "folder/"):
        store.pipe_file("/placeholder", b"x")
        store.store[f"/bucket/root/{key}"] = store.store.pop("/placeholder")

    workspace.fetch(ROOT)

    assert list(read_tree(workspace.scratch).values()) == ["a"]


def test_a_store_without_its_provider_names_the_fix():
    with pytest.raises(SetupError, match=r"airflow-rocprof\[s3\]"):
        exists("nosuchstore://bucket/a.db")


@pytest.mark.parametrize("location", ["/data/a://b", "file:///data/a://b", "local:///data/a://b"])
def test_local_locations(location):
    assert str(local_path(location)) == "/data/a:/b"


def test_local_folders_are_used_in_place(tmp_path, workspace):
    write_tree(tmp_path, {"a/result.json": "{}", "b/log": "", "file": ""})

    assert workspace.fetch(tmp_path) == workspace.draft(tmp_path) == tmp_path
    assert fetch_results(workspace, tmp_path, None) == [tmp_path / "a"]
    assert list_names(tmp_path) == ["a", "b", "file"]
    assert list_names(tmp_path / "none") == []


def test_remove_never_follows_links(tmp_path):
    precious = write_tree(tmp_path / "precious", PACKAGE)
    package = write_tree(tmp_path / "old.rpdb", PACKAGE)
    (package / "folder").symlink_to(precious)
    (package / "plan.json").symlink_to(precious / "z.db")
    (tmp_path / "latest.rpdb").symlink_to(precious)
    (tmp_path / "dangling").symlink_to("nowhere")

    for name in ("old.rpdb", "latest.rpdb/", "dangling", "missing"):
        remove(join(tmp_path, name))

    assert list_names(tmp_path) == ["precious"]
    assert read_tree(precious) == PACKAGE


def test_a_folder_is_deleted_in_batches(store, monkeypatch):
    put(ROOT, {f"{number}.db": "x" for number in range(30)} | {"a[1].db": "x", "a1.db": "x"})
    batches, rm = [], store.rm
    monkeypatch.setattr(store, "rm", lambda keys: (batches.append(len(keys)), rm(keys)))

    remove(ROOT, [*(f"{number}.db" for number in range(30)), "a[1].db"])

    assert (batches, list_names(ROOT)) == ([30], ["a1.db"])


def s3_error(code):
    """As s3fs raises it: S3's code is only in the cause."""
    error = OSError(errno.EINVAL, "Bad request")
    error.__cause__ = RuntimeError(f"An error occurred ({code}) when calling the PutObject operation")
    return error


@pytest.mark.parametrize(("code", "is_retried"), [("IncompleteBody", 1), ("BadDigest", 1), ("InvalidURI", 0)])
def test_a_cut_upload_is_repeated_and_a_bad_request_is_not_for_long(
    store, workspace, monkeypatch, code, is_retried
):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    store.faults = iter([s3_error(code)] * 8)
    (draft := workspace.draft(location := join(ROOT, "a.db"))).touch()

    with nullcontext() if is_retried else pytest.raises(RocprofError, match="Bad request"):
        workspace.publish(draft, location)

    assert store.changes == [("put", "a.db")] * is_retried


def test_a_second_writer_waits_while_the_first_lives(store, workspace, monkeypatch):
    monkeypatch.setattr(claims, "RENEWAL_SECONDS", 0.1)
    order = []

    def write_second():
        with workspace.exclusive(join(ROOT, "out")):
            order.append("second")

    with workspace.exclusive(join(ROOT, "out")):
        (second := threading.Thread(target=write_second)).start()
        second.join(timeout=1.5)  # Longer than a dead writer's claim would hold.
        order.append("first")
    second.join()

    assert (order, list_names(ROOT)) == (["first", "second"], [])


def test_a_dead_writers_claim_runs_out(store, workspace, monkeypatch):
    monkeypatch.setattr(claims, "RENEWAL_SECONDS", 0.02)
    put(ROOT, {f"{lock_name('out')}-dead-7": ""})

    with workspace.exclusive(join(ROOT, "out")):
        pass

    assert list_names(ROOT) == []


def test_an_error_names_the_stores_file_and_not_its_copy(store, workspace, tmp_path):
    (damaged := tmp_path / "plan.json").write_text("{")
    uri = workspace.publish(damaged, f"{ROOT}/a b/plan.json")

    with pytest.raises(InputError, match=f"^{uri} is damaged"):
        read_document(Plan, workspace.fetch(uri))
    assert {location_of(workspace.place(uri)), location_of(workspace.draft(uri))} == {uri}
    assert location_of(damaged) == str(damaged)


@pytest.mark.parametrize(
    "text", ["", "nothing", "m,n,k\n8,x,8", "BenchmarkProblems: [", "BenchmarkProblems: 3"]
)
def test_a_bad_benchmark_goes_by_its_uri(store, workspace, tmp_path, text):
    (file := tmp_path / "gemms").write_text(text)
    uri = workspace.publish(file, f"{ROOT}/gemms")

    with pytest.raises(InputError, match=f"^{uri}"):
        read_benchmark(workspace.fetch(uri))
