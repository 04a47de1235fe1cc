"""Import of checkpoints in the authors' format, and the store of imported weights."""

import json
import shutil

import msgspec
import pytest
import torch
from lite2relight_models import CPU, GOLDEN_DIRECTORY, SMALL_CONFIG, build_small_model, shorten_self_check
from PIL import Image
from release_zip import generate_release_files, write_zip
from safetensors.torch import load_file
from temporary_home import create_linked_home, temporary_home  # noqa: F401

import l2r
from l2r.cli.main import main
from l2r.engines.lite2relight import store
from l2r.engines.lite2relight.importer import import_weights, recheck_weights
from l2r.engines.lite2relight.light_map import MapOrientation
from l2r.engines.lite2relight.release import check_generator_settings
from l2r.engines.lite2relight.synthetic_weights import generate_synthetic_weights
from l2r.engines.registry import choose_automatic_engine
from l2r.io.checkpoints import read_checkpoint
from l2r_models.lite2relight import Config


def build_small_release(**rendering):
    return dict(generate_release_files(build_small_model().to_tensors(), SMALL_CONFIG, **rendering))


def import_small_release(directory, files):
    return import_weights([write_zip(directory / "pretrained.zip", files.items())], CPU, config=SMALL_CONFIG)


def list_weight_directories():
    return [path.name for path in store.get_store_directory().glob("weights-*")]


@pytest.fixture(scope="module")
def imported_store_directory(tmp_path_factory):
    """A store with the small weights, imported once."""
    directory = tmp_path_factory.mktemp("imported")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("L2R_HOME", str(create_linked_home(directory / "home")))
        import_small_release(directory, build_small_release())
        return store.get_store_directory()


@pytest.fixture
def previous_record(imported_store_directory):
    """The record of small weights that are already in this test's home."""
    shutil.copytree(imported_store_directory, store.get_store_directory())
    return store.read_record()


def install_record(pytestconfig, commit):
    """Copy the weights.json that `commit` wrote into the store, and return its new path."""
    store.get_store_directory().mkdir()
    source = pytestconfig.rootpath / "tests" / "fixtures" / commit / "lite2relight" / "weights.json"
    return shutil.copyfile(source, store.get_store_directory() / "weights.json")


def test_full_size_zip_imports_and_fails_self_check(tmp_path, capsys, monkeypatch):
    shorten_self_check(monkeypatch)
    parts = generate_synthetic_weights()
    zip_path = write_zip(tmp_path / "pretrained.zip", generate_release_files(parts, Config()))
    assert main(["weights", "import", str(zip_path)]) == 0
    output = capsys.readouterr().out
    assert all(text in output for text in ("non-commercial", "https://", "Reconstruction:", "failed their self-check"))
    for part, tensors in parts.items():
        stored = load_file(store.get_store_directory() / store.read_record().directory_name / f"{part}.safetensors")
        assert stored.keys() == tensors.keys()
        assert all(torch.equal(stored[name], tensors[name]) for name in tensors)
    assert choose_automatic_engine() == "mesh"


def test_weights_that_failed_self_check_run_only_by_name(previous_record, tmp_path, astronaut, hdri, capsys):
    assert not previous_record.passed and choose_automatic_engine() == "mesh"
    command = ["relight", str(astronaut), "--hdri", str(hdri), "-o", str(tmp_path / "out.png")]
    assert main([*command, "--engine", "lite2relight", "--yaw", "20", "--crop"]) == 0
    assert "lite2relight engine" in capsys.readouterr().out
    assert Image.open(tmp_path / "out.png").size == (SMALL_CONFIG.image_size,) * 2


def test_lift_reports_missing_weights(astronaut):
    with pytest.raises(l2r.Error, match=r"no weights; download pretrained\.zip"):
        l2r.lift(astronaut, engine="lite2relight")


def test_import_accepts_directory_or_files_and_replaces_previous_weights(tmp_path):
    directory = tmp_path / "é 100%"
    shutil.unpack_archive(write_zip(tmp_path / "a.zip", build_small_release().items()), directory)
    first_record = import_weights([directory], CPU, config=SMALL_CONFIG)
    files = [*directory.glob("pretrained_models/*"), *directory.glob("checkpoints/*27.pkl")]
    second_record = import_weights(files, CPU, config=SMALL_CONFIG)
    assert first_record.findings == second_record.findings == recheck_weights(CPU).findings
    assert list_weight_directories() == [second_record.directory_name] != [first_record.directory_name]


def test_record_selects_automatic_engine_precision_and_orientation(previous_record, astronaut):
    orientation = MapOrientation(True, 90)
    store.write_record(msgspec.structs.replace(previous_record, passed=True, precisions=(), orientation=orientation))
    assert l2r.lift(astronaut).engine == "lite2relight"
    weights = store.load_weights(CPU)
    assert weights.model.precision == torch.float32
    assert weights.orientation == orientation

    record_path = store.get_store_directory() / "weights.json"
    record_path.write_text(json.dumps(json.loads(record_path.read_text()) | {"format": 99}))
    with pytest.raises(l2r.Error, match="newer L2R"):
        l2r.lift(astronaut, "lite2relight")


def test_read_record_defaults_keys_that_older_version_lacks(pytestconfig):
    install_record(pytestconfig, "b68b273")
    record = store.read_record()
    assert record.config.moves_features
    assert not record.knows_orientation


def test_write_record_reproduces_released_file(pytestconfig):
    path = install_record(pytestconfig, "2c28016")
    expected, record = path.read_text(), store.read_record()
    path.unlink()
    store.write_record(record)
    assert path.read_text() == expected


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missing", r"afa_FFHQ\.pt \(AFA\) is missing"),
        ("truncated", r"encoder_FFHQ\.pt is truncated"),
        ("swapped", r"afa_FFHQ\.pt is a different model .* has no tensor"),
        ("settings", r"ffhqrebalanced512-128\.pkl is a different model .*box_warp is 1\.6"),
        ("shapes", r"000027\.pkl is a different model .*fc1\.weight is \[4, 3\], not \[16, 616\]"),
    ],
)
def test_import_names_faulty_checkpoint_and_preserves_previous_weights(tmp_path, previous_record, fault, message):
    files = build_small_release(box_warp=1.6 if fault == "settings" else 1)
    afa_name, encoder_name = "pretrained_models/afa_FFHQ.pt", "pretrained_models/encoder_FFHQ.pt"
    if fault == "missing":
        del files[afa_name]
    elif fault == "truncated":
        files[encoder_name] = files[encoder_name][:-500]
    elif fault == "swapped":
        files[afa_name] = files[encoder_name]
    elif fault == "shapes":
        tiny_relighter_path = GOLDEN_DIRECTORY / "checkpoints" / "tiny_relight_wrapped.pkl"
        files["checkpoints/network-snapshot-000027.pkl"] = tiny_relighter_path.read_bytes()
    with pytest.raises(l2r.Error, match=message):
        import_small_release(tmp_path, files)
    assert store.read_record() == previous_record
    assert list_weight_directories() == [previous_record.directory_name]


def test_import_names_truncated_zip(tmp_path):
    path = write_zip(tmp_path / "pretrained.zip", build_small_release().items())
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(l2r.Error, match=r"pretrained\.zip is truncated"):
        import_weights([path], CPU, config=SMALL_CONFIG)


def test_check_generator_settings_accepts_authors_pickle_only_with_matching_config():
    generator = read_checkpoint(GOLDEN_DIRECTORY / "checkpoints" / "tiny_generator.pkl", "")["G_ema"]
    check_generator_settings(generator, Config())
    with pytest.raises(ValueError, match="ray_end"):
        check_generator_settings(generator, Config(ray_end=4))
