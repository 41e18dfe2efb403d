"""push and pull, with a folder and with a real S3 server."""

import json
import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from obstore.store import LocalStore

from build_engines.store.backend import Backend
from build_engines.store.listing import pushes
from build_engines.store.transfer import pull, push
from rag_documents.manifest import INDEX_PATH
from rag_generator.bundle.contract import FEATURES, load_preset
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from rag_generator.bundle.manifest import seal
from rag_generator.errors import BadInputError, BundleError, UnavailableError
from tests.support import rollouts, s3
from tests.support.building import contents, edit_json, flip_bit, reseal
from tests.support.commands import run
from tests.support.rollouts import index_into


@dataclass
class Store:
    url: str
    objects: object  # the same place, without the product in between

    def listing(self):
        return self.objects.list().collect()

    def key(self, ending):
        (key,) = [entry["path"] for entry in self.listing() if entry["path"].endswith(ending)]
        return key

    def change(self, ending, edit):
        self.objects.put(key := self.key(ending), edit(bytes(self.objects.get(key).bytes())))


@pytest.fixture(scope="module")
def s3_port(tmp_path_factory):
    with s3.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port:
        yield port


@pytest.fixture
def bucket(s3_port, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3.settings(s3_port).items():
        monkeypatch.setenv(name, value)
    prefix = f"team/{uuid.uuid4().hex}"
    return Store(f"s3://{s3.BUCKET}/{prefix}", s3.client(s3_port, prefix))


@pytest.fixture
def folder(tmp_path):
    return Store(str(tmp_path / "the store"), LocalStore(tmp_path / "the store", mkdir=True))


@pytest.fixture(params=["folder", "bucket"])
def store(request):
    return request.getfixturevalue(request.param)


def test_rolling_back_is_pulling_the_earlier_id(store, first, second, tmp_path):
    earlier, later = push(first.out, store.url), push(second.out, store.url)
    for bundle_id, options in ((earlier, first), (later, second), (earlier, first)):
        pull(store.url, bundle_id, tmp_path / "served")
        assert contents(tmp_path / "served") == contents(options.out)


def test_the_commands_print_only_the_id(bucket, first, tmp_path):
    line = read_manifest(first.out / BUNDLE_PATH).bundle_id + "\n"
    assert run("push", first.out, bucket.url + "/").stdout == line
    assert run("pull", bucket.url, line.strip(), "--out", tmp_path / "out").stdout == line
    assert contents(tmp_path / "out") == contents(first.out)


def built_elsewhere(repository):
    """The same id, with other golden results."""
    edit_json(repository / BUNDLE_PATH / "golden.json", lambda golden: golden.update(product_version="0.0.1"))
    reseal(repository)
    return repository


def test_pushing_an_id_again_changes_nothing(store, first, copy):
    bundle_id, before = push(first.out, store.url), store.listing()
    assert push(first.out, store.url) == push(built_elsewhere(copy), store.url) == bundle_id
    assert store.listing() == before
    assert "golden results of another build" in rollouts.run("push", copy, store.url).stderr


def test_the_store_itself_refuses_a_second_manifest(store):
    backend = Backend(store.url, create=True)
    assert [backend.create("key", data) for data in (b"first", b"second")] == [True, False]
    assert backend.read("key") == b"first"


def test_two_pushes_of_one_id_at_once_do_not_mix(store, first, copy, tmp_path):
    sources = [first.out, built_elsewhere(copy)]
    with ThreadPoolExecutor() as pool:
        (bundle_id,) = set(pool.map(lambda root: push(root, store.url), sources))
    pull(store.url, bundle_id, tmp_path / "out")
    assert contents(tmp_path / "out") in [contents(root) for root in sources]


DAMAGE = {
    "a flipped bit": (
        "weights.bin",
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        "weights.bin is corrupt",
    ),
    "cut short": ("encoder.onnx", lambda data: data[:100], "encoder.onnx is corrupt"),
    "emptied": ("contract.toml", lambda data: b"", "contract.toml is corrupt"),
    "half a manifest": ("manifest.json", lambda data: data[:100], "manifest.json is damaged"),
    "an edited manifest": (
        "manifest.json",
        lambda data: data.replace(b'"loss": ', b'"loss": 1'),
        "manifest.json",
    ),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_corrupted_object_replaces_nothing(case, store, first, second, copy):
    ending, edit, message = DAMAGE[case]
    bundle_id = push(second.out, store.url)
    store.change(ending, edit)
    with pytest.raises(BundleError, match=f"{message}.*push a good copy"):
        pull(store.url, bundle_id, copy)
    assert contents(copy) == contents(first.out)


def test_a_lost_object_is_named_by_pull_and_by_push(store, first, tmp_path):
    bundle_id = push(first.out, store.url)
    store.objects.delete(store.key("tokenizer.json"))
    for call in (lambda: pull(store.url, bundle_id, tmp_path / "out"), lambda: push(first.out, store.url)):
        with pytest.raises(BundleError, match=r"tokenizer\.json is missing"):
            call()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name", ["../model.py", "a/../../model.py", "{tmp}/outside", "..\\model.py", "manifest.json"]
)
def test_a_manifest_that_names_a_path_outside_the_bundle_is_refused(name, folder, first, copy, tmp_path):
    push(first.out, folder.url)
    fields = json.loads((first.out / BUNDLE_PATH / "manifest.json").read_bytes())
    fields["files"][name.format(tmp=tmp_path)] = fields["files"]["contract.toml"]
    bundle_id = json.loads(sealed := seal(fields))["bundle_id"]
    folder.objects.put(f"{bundle_id}/manifest.json", sealed)
    before = contents(tmp_path)
    with pytest.raises(BundleError, match="a path outside the bundle"):
        pull(folder.url, bundle_id, copy)
    assert contents(tmp_path) == before


def test_a_bundle_filed_under_another_id_is_refused(folder, first, tmp_path):
    shutil.move(f"{folder.url}/{push(first.out, folder.url)}", f"{folder.url}/{'0' * 64}")
    with pytest.raises(BundleError, match="manifest of another bundle"):
        pull(folder.url, "0" * 64, tmp_path / "out")


def test_a_damaged_repository_is_not_pushed(folder, copy):
    flip_bit(copy / BUNDLE_PATH / "weights.bin")
    with pytest.raises(BundleError, match=r"weights\.bin"):
        push(copy, folder.url)
    assert folder.listing() == []


def test_an_unknown_id_lists_those_that_there_are(store, first, tmp_path):
    with pytest.raises(BadInputError, match=f"has no bundle 0+\\..*{push(first.out, store.url)}"):
        pull(store.url, "0" * 64, tmp_path / "out")


def test_a_file_url_is_a_folder_and_other_schemes_are_refused(first, tmp_path):
    assert (tmp_path / "a b" / push(first.out, (tmp_path / "a b").as_uri())).is_dir()
    with pytest.raises(BadInputError, match="AWS_ENDPOINT_URL"):
        push(first.out, "http://127.0.0.1/bundles")
    with pytest.raises(BadInputError, match="64 hex digits"):
        pull(str(tmp_path), "../latest", tmp_path / "out")


def test_list_gives_a_line_for_each_bundle_with_its_id_first(store, first, second):
    ids = [push(options.out, store.url) for options in (first, second)]
    store.objects.put(f"{'0' * 64}/unfinished", b"")
    store.objects.put(f"{'1' * 64}/manifest.json", b"{")
    store.objects.put("notes/today.txt", b"")
    result = rollouts.run("list", store.url)
    lines = {line.split()[0]: line for line in result.stdout.splitlines()}
    assert (result.returncode, sorted(lines)) == (0, sorted(ids))
    manifest = read_manifest(first.out / BUNDLE_PATH)
    for part in (
        f"folder:{manifest.source.weights_sha256[:12]}",
        "cpu/int8",
        "direct+max_tokens,beam_width,max_input_tokens:",
        f"gate passed: F1 {manifest.accuracy.int8_f1:.1f}",
    ):
        assert part in lines[ids[0]]
    assert f"{'0' * 64} did not finish" in result.stderr and "manifest.json is damaged" in result.stderr


def test_list_names_a_hub_model_and_a_preset(folder, repository):
    assert "holds no bundle" in rollouts.run("list", folder.url).stderr
    bundle_id = push(repository, folder.url)
    words = rollouts.run("list", folder.url).stdout.split()
    assert [words[0], *words[2:5]] == [bundle_id, "google/flan-t5-small", "cpu/int8", "direct"]


def test_a_prefix_pulls_the_one_bundle_that_has_it(store, first, tmp_path):
    bundle_id = push(first.out, store.url)
    twin = bundle_id[:12] + ("0" if bundle_id[12] != "0" else "1") * 52
    assert pull(store.url, bundle_id[:12].upper(), tmp_path / "out") == bundle_id
    assert contents(tmp_path / "out") == contents(first.out)
    store.objects.put(f"{twin}/manifest.json", b"{}")
    with pytest.raises(BadInputError, match=r"2 bundles .* more digits") as refusal:
        pull(store.url, bundle_id[:12], tmp_path / "other")
    assert twin in str(refusal.value) and bundle_id in str(refusal.value)
    with pytest.raises(BadInputError, match="no bundle that starts with"):
        pull(store.url, twin[:20] + "f", tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_a_role_that_may_not_list_can_push_and_pull(bucket, s3_port, first, copy, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.UNLISTING_KEY)
    with s3.Link(s3_port, hides_absence=True) as link:
        through(link, monkeypatch)
        bundle_id, before = push(first.out, bucket.url), bucket.listing()
        assert (push(first.out, bucket.url), bucket.listing()) == (bundle_id, before)
        pull(bucket.url, bundle_id, tmp_path / "out")
        assert contents(tmp_path / "out") == contents(first.out)
        index_into(copy, MARCH)
        pull(bucket.url, push(copy, bucket.url), tmp_path / "out")
        assert contents(tmp_path / "out") == contents(copy)
        for call, remedy in (
            (lambda: pushes(bucket.url), "grant them s3:ListBucket"),
            (lambda: pull(bucket.url, bundle_id[:12], tmp_path / "out"), "s3:ListBucket.* whole id"),
            (lambda: pull(bucket.url, "0" * 64, tmp_path / "out"), "s3:GetObject.* check the id"),
        ):
            with pytest.raises(BadInputError, match=remedy):
                call()


def test_list_tells_fitted_contracts_apart(folder, copy):
    preset = load_preset("grounded")
    for least, weight in ((0.25, 1.0), (0.5, 1.0), (0.5, 2.0)):
        fit = {"fit": "off", "keep_right": 0.0, "weights": [weight] * len(FEATURES), "fitted_for": "0" * 16}
        fitted = preset.model_copy(
            update={
                "confidence": preset.confidence.model_copy(update=fit),
                "acceptance": preset.acceptance.model_copy(update={"min_confidence": least}),
            }
        )
        (copy / BUNDLE_PATH / "contract.toml").write_text(fitted.to_toml(), "utf-8")
        reseal(copy)
        push(copy, folder.url)
    shown = [line.split()[4] for line in rollouts.run("list", folder.url).stdout.splitlines()]
    assert len(set(shown)) == 3
    assert sorted(word.partition(":")[0] for word in shown) == [
        f"grounded+min_confidence={least},weights" for least in (0.25, 0.5, 0.5)
    ]


MARCH = {"returns.md": "Return it within 30 days.", "hours.md": "We open at nine."}
APRIL = {"returns.md": "Return it within 14 days."}


def test_an_id_gives_back_its_documents_or_none(store, copy, tmp_path):
    pushed = {push(copy, store.url): contents(copy)}
    (bundle_id,), bundle_files = pushed, store.listing()
    for documents in (MARCH, APRIL):
        index_id = index_into(copy, documents)
        assert push(copy, store.url) == f"{bundle_id}+{index_id}"
        pushed[f"{bundle_id}+{index_id}"] = contents(copy)
    assert [entry for entry in store.listing() if entry["path"].startswith(f"{bundle_id}/")] == bundle_files
    for whole_id in (*pushed, *reversed(pushed)):
        assert pull(store.url, whole_id, tmp_path / "served") == whole_id
        assert contents(tmp_path / "served") == pushed[whole_id]
    listed = {line.split()[0]: line for line in rollouts.run("list", store.url).stdout.splitlines()}
    assert [listed[name].partition("documents: ")[2] for name in pushed] == ["", "2", "1"]


def test_a_bundles_id_never_drops_the_index_that_it_was_pushed_with(folder, copy, tmp_path):
    march = index_into(copy, MARCH)
    bundle_id, _ = push(copy, folder.url).split("+")
    assert pull(folder.url, bundle_id, tmp_path / "out") == f"{bundle_id}+{march}"
    assert rollouts.run("list", folder.url).stderr == ""
    index_into(copy, APRIL)
    push(copy, folder.url)
    with pytest.raises(BadInputError, match=f"{march}.*BUNDLE\\+INDEX"):
        pull(folder.url, bundle_id, tmp_path / "out")
    assert pull(folder.url, f"{bundle_id[:6]}+{march[:6]}", tmp_path / "out") == f"{bundle_id}+{march}"


def test_an_index_that_the_store_lacks_outlives_a_new_bundle(folder, second, copy):
    index_into(copy, MARCH)
    before = contents(copy / INDEX_PATH)
    result = rollouts.run("pull", folder.url, push(second.out, folder.url), "--out", copy)
    assert result.returncode == 0 and "was kept" in result.stderr and contents(copy / INDEX_PATH) == before


@pytest.mark.parametrize(
    ("ending", "edit", "message"),
    [
        ("passages.sqlite", lambda data: data[:-1] + b"!", "passages.sqlite is corrupt"),
        ("passages.sqlite", None, "passages.sqlite is missing"),
        ("index.json", lambda data: data[:50], "index.json is damaged"),
        ("index.json", lambda data: data.replace(b"hours.md", b"ours.md"), "does not match its id"),
        ("index.json", None, "index.json is missing"),
    ],
)
def test_a_damaged_index_replaces_nothing(ending, edit, message, folder, second, copy, tmp_path):
    source = shutil.copytree(second.out, tmp_path / "source")
    index_into(source, MARCH)
    index_into(copy, APRIL)
    whole_id, before = push(source, folder.url), contents(copy)
    folder.change(ending, edit) if edit else folder.objects.delete(folder.key(ending))
    with pytest.raises(BundleError, match=f"{message}.*Delete indexes/"):
        pull(folder.url, whole_id, copy)
    assert contents(copy) == before


def test_a_damaged_index_is_not_pushed(folder, copy):
    index_into(copy, MARCH)
    flip_bit(copy / INDEX_PATH / "passages.sqlite")
    with pytest.raises(BundleError, match=r"passages\.sqlite"):
        push(copy, folder.url)
    assert folder.listing() == []


def through(link, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{link.port}")


def test_an_interrupted_push_stores_no_bundle_and_can_be_run_again(
    bucket, s3_port, first, tmp_path, monkeypatch
):
    with s3.Link(s3_port, budget=200_000) as link, monkeypatch.context() as patch:
        through(link, patch)
        with pytest.raises(UnavailableError, match="run this again"):
            push(first.out, bucket.url)
    assert bucket.listing(), "the cut came before any upload"
    with pytest.raises(BadInputError, match="push did not finish"):
        pull(bucket.url, read_manifest(first.out / BUNDLE_PATH).bundle_id, tmp_path / "out")
    pull(bucket.url, push(first.out, bucket.url), tmp_path / "out")
    assert contents(tmp_path / "out") == contents(first.out)


def test_an_interrupted_pull_replaces_nothing(bucket, s3_port, first, second, copy, monkeypatch):
    bundle_id = push(second.out, bucket.url)
    with s3.Link(s3_port, budget=200_000) as link:
        through(link, monkeypatch)
        with pytest.raises(UnavailableError, match="run this again"):
            pull(bucket.url, bundle_id, copy)
    assert contents(copy) == contents(first.out)


def test_one_dropped_connection_is_retried(bucket, s3_port, second, copy, monkeypatch):
    bundle_id = push(second.out, bucket.url)
    with s3.Link(s3_port, budget=200_000, heals=True) as link:
        through(link, monkeypatch)
        pull(bucket.url, bundle_id, copy)
    assert link.cuts == 1 and contents(copy) == contents(second.out)


def test_wrong_credentials_no_credentials_and_no_bucket_are_told_apart(bucket, first, tmp_path, monkeypatch):
    with pytest.raises(BadInputError, match=r"bucket .* does not exist"):
        pull("s3://absent", "0" * 64, tmp_path / "out")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(BadInputError, match=r"refuses these credentials.*s3:PutObject") as refusal:
        push(first.out, bucket.url)
    assert "mistyped" not in str(refusal.value)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(BadInputError, match="no credentials"):
        push(first.out, bucket.url)


def test_a_real_bundle_travels_in_parts(bucket, repository, tmp_path):
    pull(bucket.url, push(repository, bucket.url), tmp_path / "out")
    assert contents(tmp_path / "out" / BUNDLE_PATH) == contents(repository / BUNDLE_PATH)
