"""Images and texts, embedded by real models."""

import json
import shutil
import struct
import sys
import zlib
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from pages import text_of
from PIL import Image, PngImagePlugin
from wandb_files import read_runs

import lifelong_fair as lf
from lifelong_fair.readers.media import device as embedding_device
from lifelong_fair.readers.media import pictures, vector_cache
from lifelong_fair.readers.media.frozen_models import FrozenModel, ImageModel, TextModel
from lifelong_fair.readers.media.hub import ModelFiles
from support import TESTS, Linear, notices, photographs, reviews

ROLES = {"label": "good", "sensitive": "sex", "task": "site"}
FLAGS = ["--label", "good", "--sensitive", "sex", "--task", "site"]
SMALL = {"image": "photo", "image_size": 32}


@pytest.fixture
def table(tmp_path):
    return photographs(tmp_path / "photos")


@pytest.fixture
def embedded(tmp_path, monkeypatch, pretrained):
    """The items that reach a model, with an empty cache."""
    seen, call = [], FrozenModel.__call__
    monkeypatch.setenv("LIFELONG_FAIR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        FrozenModel, "__call__", lambda m, items: seen.extend(items) or call(m, items)
    )
    return seen


def vectors(table, name):
    return table.media[name].values[table.media[name].codes]


def test_a_folder_of_images_goes_from_files_to_predictions(table, embedded, tmp_path, cli, caplog):
    run, words = tmp_path / "run", ["--image", "photo", "--image-size", 32, "--wandb", "p"]
    status, _, err = cli(
        "run", "--data", table.parent, *FLAGS, *words, "--strategy", "source_only", "--out", run
    )
    assert (status, "Embedding 80 image(s)" in err, "Not read" in err) == (0, True, False)
    result = lf.load_result(run)
    assert result.metrics["balanced_accuracy"] > 0.9
    (logged,) = read_runs(run)
    sent = b"".join(
        [*(r.SerializeToString() for r in logged.records), *logged.artifacts().values()]
    )
    assert b"source_only" in sent
    assert b"shot" not in sent

    # Bare images under other names, with no table, and none is embedded again.
    shutil.copytree(table.parent / "all", tmp_path / "new/deeper")
    found = lf.load(run).predict(tmp_path / "new")
    found = found.set_index(found["photo"].str.replace("deeper", "all"))
    assert (
        found["score"][result.predictions["photo"]].tolist() == result.predictions["score"].tolist()
    )
    (tmp_path / "new/linked").symlink_to(table.parent)
    (tmp_path / "new/deeper/shot 3.png").rename(tmp_path / "new/bare")
    for data, rows in (("new", 79), ("new/deeper/shot 1?.png", 10), ("new/deeper/shot 1.png", 1)):
        assert len(lf.load(run).predict(tmp_path / data)) == rows
    assert "not named as images are: bare, linked" in caplog.text
    assert "photo" in lf.load(run).predict(pd.DataFrame({"photo": [tmp_path / "new/bare"]}))
    assert len(embedded) == 80
    later = photographs(tmp_path / "later", rows=20, seed=1)
    learned = lf.load(run).learn(later, task_name="east", out=tmp_path / "east", probes=False)
    assert (learned.order[-1], len(embedded)) == ("east", 100)


def test_images_get_timms_own_features(table, pretrained):
    import timm

    model = timm.create_model(f"local-dir:{pretrained['image']}", pretrained=True).eval()
    config = timm.data.resolve_data_config(model=model) | {"input_size": (3, 32, 32), "crop_pct": 1}
    image = timm.data.create_transform(**config)(Image.open(table.parent / "all/shot 0.png"))
    expected = model.forward_head(model.forward_features(image[None]), pre_logits=True).detach()
    found = vectors(lf.tabulate(table, **ROLES, **SMALL), "photo")
    assert found[0] == pytest.approx(expected[0].numpy(), abs=1e-4)


def test_a_model_of_transformers_is_read_from_a_folder(table, tmp_path, pretrained):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "image_size": 16}
    model = ViTForImageClassification(
        ViTConfig(num_attention_heads=1, patch_size=8, **sizes)
    ).eval()
    model.save_pretrained(folder := tmp_path / "vit")
    processor = {
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "size": {"height": 16, "width": 16},
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    found = vectors(lf.tabulate(table, **ROLES, image="photo", image_model=folder), "photo")
    pixels = torch.tensor(pictures.decoded([table.parent / "all/shot 0.png"], 16))
    expected = model.vit(pixels / 127.5 - 1).last_hidden_state.mean(1).detach()
    assert found[0] == pytest.approx(expected[0].numpy(), abs=1e-5)
    with pytest.raises(lf.DataError, match="cannot be used as a model of images"):
        lf.tabulate(table, **ROLES, **SMALL, image_model=folder)


@pytest.mark.slow
def test_texts_beside_columns_go_from_a_file_to_predictions(embedded, tmp_path, pretrained, caplog):
    from sentence_transformers import SentenceTransformer

    frame = reviews().assign(age=np.arange(80) % 7)
    frame.loc[3, "review"], frame.loc[4, "review"], frame.loc[5, "review"] = (
        " ",
        "NA",
        "good " * 300,
    )
    frame.to_csv(file := tmp_path / "reviews.csv", index=False)
    table = lf.tabulate(file, **ROLES, text="review")
    assert "empty in 1 row(s): line 5 of reviews.csv" in notices(table)
    assert "start of a long text, as that in 'review' is in 1 row(s): line 7" in notices(table)
    expected = SentenceTransformer(str(pretrained["text"])).encode(list(frame["review"][4:8]))
    assert vectors(table, "review")[4:8] == pytest.approx(expected, abs=1e-5)
    x = lf.load_stream(data=file, text="review", **ROLES).train_rows(0).x
    assert x[x[:, -1] == 0, 1:-1].var(0, correction=0).sum() == pytest.approx(1, abs=1e-4)

    # The same model from a folder makes the same run, which finds it again once it has moved.
    copy = shutil.copytree(
        pretrained["text"], tmp_path / "model", copy_function=lambda a, b: Path(b).symlink_to(a)
    )
    options = {
        "data": file,
        "text": "review",
        "strategy": "source_only",
        "out": tmp_path / "run",
        **ROLES,
    }
    result = lf.run(text_model=copy, wandb="p", **options)
    assert result.metrics["balanced_accuracy"] > 0.85
    assert lf.run(**options).strategy is None
    (logged,) = read_runs(result.folder)
    sent = b"".join(
        [*(r.SerializeToString() for r in logged.records), *logged.artifacts().values()]
    )
    assert b"meal" not in sent + (result.folder / "result.json").read_bytes()
    moved, model = copy.rename(tmp_path / "moved"), lf.load(result.folder)
    with pytest.raises(lf.DataError, match="model is no folder"):
        model.predict(frame)
    scores = model.predict(frame, text_model=moved)["score"]
    assert scores[result.predictions["row"]].tolist() == result.predictions["score"].tolist()
    assert len(embedded) == 79
    with pytest.raises(lf.DataError, match="not those that the run embedded"):
        model.predict(frame, text_model=pretrained["image"])
    with pytest.raises(lf.DataError, match="lacks a feature"):
        model.predict(frame.drop(columns="review"))
    with pytest.raises(lf.DataError, match=r"empty in 1 row\(s\): row 3 "):
        lf.tabulate(frame.drop(columns="age"), **ROLES, text="review")


def test_two_columns_of_text_share_one_model(embedded, monkeypatch):
    loads, load = [], TextModel._load
    monkeypatch.setattr(TextModel, "_load", lambda model: loads.append(model) or load(model))
    frame = reviews(16).assign(title=["Fine.", "Poor."] * 8)
    both = lf.tabulate(frame, **ROLES, text=["title", "review"])
    assert (len(loads), len(embedded)) == (1, 18)
    for name, other in (("title", "review"), ("review", "title")):
        alone = lf.tabulate(frame.drop(columns=other), **ROLES, text=name)
        assert both.media[name].fingerprint == alone.media[name].fingerprint
        assert (vectors(both, name) == vectors(alone, name)).all()


def test_an_interrupted_embedding_resumes_and_a_damaged_one_is_redone(table, embedded, tmp_path):
    embed = ImageModel._embed

    def interrupted(model, batch):
        if len(embedded) > 64:
            raise KeyboardInterrupt
        return embed(model, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ImageModel, "_embed", interrupted)
        patch.setattr(vector_cache, "SAVE_EVERY_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            lf.tabulate(table, **ROLES, **SMALL)
    embedded.clear()
    whole = lf.tabulate(table, **ROLES, **SMALL)
    assert len(embedded) == 80 - 64
    part = max((tmp_path / "cache").rglob("*.npz"), key=lambda path: path.stat().st_size)
    content = bytearray(part.read_bytes())
    content[len(content) // 2] ^= 1
    part.write_bytes(content)
    again = lf.tabulate(table, **ROLES, **SMALL)
    assert len(embedded) == 16 + 32
    assert vectors(again, "photo") == pytest.approx(vectors(whole, "photo"), abs=1e-4)


def test_a_stored_cache_is_read(embedded, tmp_path):
    shutil.copytree(TESTS / "fixtures/v1/embeddings", tmp_path / "cache/embeddings")
    table = lf.tabulate(reviews().assign(review=["Fine.", "Poor."] * 40), **ROLES, text="review")
    assert not embedded
    fresh, _ = TextModel(ModelFiles.find(TextModel.default))(["Fine.", "Poor."])
    assert vectors(table, "review")[:2] == pytest.approx(fresh, abs=1e-5)


def test_a_fingerprint_follows_bytes_and_recipe_and_not_floats(
    table, embedded, tmp_path, monkeypatch
):
    def fingerprint(file=table, **more):
        return lf.tabulate(file, **ROLES, **SMALL | more).fingerprint()

    first = fingerprint()
    monkeypatch.setenv("LIFELONG_FAIR_CACHE", str(tmp_path / "elsewhere"))
    monkeypatch.setattr(
        ImageModel, "_embed", lambda _, batch: (torch.ones(len(batch), 2), [0] * len(batch))
    )
    assert fingerprint(shutil.copytree(table.parent, tmp_path / "copy") / table.name) == first
    others = [fingerprint(image_size=16), fingerprint(pixels=True)]
    Image.new("RGB", (9, 9)).save(table.parent / "all/shot 7.png")
    assert len({first, fingerprint(), *others}) == 4


@pytest.mark.parametrize("pixels", [True, False])
def test_missing_and_corrupt_images_are_named_by_row(table, cli, pixels, pretrained):
    def refusal(*words):
        status, _, err = cli(*words)
        assert status == 2
        return err.splitlines()[-1]  # After any progress bar.

    words = ["run", "--data", table, *FLAGS, "--image", "photo", "--strategy", "constant"]
    words += ["--image-size", 16, *["--pixels"] * pixels]
    cut, other = (table.parent / f"all/shot {row}.png" for row in (3, 70))
    cut.write_bytes(cut.read_bytes()[:200])
    other.write_text("<html>Not found</html>")
    message = refusal(*words)
    assert "2 image(s) of 'photo' cannot be read: line 5 of labels.csv" in message
    assert "line 72 of labels.csv" in message
    other.unlink()
    assert "shot 70.png': there is no such file). Paths start from" in refusal(*words)
    table.write_text(table.read_text().replace("all/shot 9.png", ""))
    assert "names no image in 1 row(s): line 11" in refusal(*words)


def test_an_image_is_the_same_however_it_is_saved_or_named(table, tmp_path):
    grey = np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)
    grey[0] = 255
    plain = Image.fromarray(grey)
    clear = np.stack(
        [
            grey * (np.arange(8) > 0)[:, None],
            np.where(np.arange(8) > 0, 255, 0)[:, None] + 0 * grey,
        ],
        -1,
    )
    (turned := Image.Exif())[0x0112] = 6
    saved = []
    for image, kind, more in [
        (plain.convert("P"), "GIF", {}),
        (plain.convert("CMYK"), "TIFF", {}),
        (plain.convert("RGB"), "WEBP", {"lossless": True}),
        (Image.fromarray(grey.astype(np.uint16) * 257), "PNG", {}),
        (Image.fromarray(grey.astype(np.uint16) * 257), "PPM", {}),
        (Image.fromarray(clear.astype(np.uint8)), "PNG", {}),
        (plain.rotate(90), "PNG", {"exif": turned}),
    ]:
        image.save(buffer := BytesIO(), kind, **more)
        saved.append(buffer.getvalue())
    assert (pictures.decoded([*saved, grey, plain], 8) == grey).all()

    def fingerprint(data, **more):
        return lf.tabulate(data, **ROLES, image="photo", pixels=True, **more).fingerprint()

    frame, expected = pd.read_csv(table), fingerprint(table)
    paths = frame["photo"]
    contents = [{"bytes": (table.parent / path).read_bytes(), "path": None} for path in paths]
    frame.assign(photo=contents).to_parquet(tmp_path / "packed.parquet")
    assert fingerprint(tmp_path / "packed.parquet") == expected
    assert fingerprint(frame.assign(photo=[table.parent / path for path in paths])) == expected
    windows = frame.assign(photo=" .\\" + paths.str.replace("/", "\\"))
    assert fingerprint(windows, image_folder=table.parent) == expected


@pytest.mark.slow
def test_a_suite_finds_images_from_its_own_folder_and_reports_none(
    table, in_process, tmp_path, pretrained
):
    benchmark = {"data": "photos/labels.csv", "image_folder": "photos", **ROLES, **SMALL}
    suite = {"benchmarks": [benchmark], "strategies": ["constant"], "seeds": 1}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    board = lf.leaderboard(tmp_path / "suite.yaml", out=tmp_path / "board")
    assert board.table["status"].tolist() == ["finished"]
    assert "t-SNE" in text_of(board.page)
    assert "shot" not in text_of(board.page)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pixels": True}, "--pixels needs --image"),
        ({"text_model": "a/b"}, "--text-model needs --text"),
        ({**SMALL, "pixels": True, "image_model": "a/b"}, "--strategy.encoder"),
        ({**SMALL, "text": "photo"}, "both --image and --text"),
        ({**SMALL, "drop": "photo"}, "both --image and --drop"),
        ({**SMALL, "image_folder": "nowhere"}, "nowhere is not a folder"),
        ({**SMALL, "image_model": "no/such"}, "no/such is no folder"),
        ({**SMALL, "image_model": TextModel.default}, "not a model of images"),
        ({"text": "photo", "text_model": ImageModel.default}, "as a model of texts"),
        ({"image": "foto"}, "Did you mean 'photo'"),
        ({}, "with --image or --text"),
    ],
)
def test_options_that_make_no_sense_are_refused(table, options, message, pretrained):
    with pytest.raises(lf.LifelongFairError, match=message):
        lf.tabulate(table, **ROLES, **options)


def test_without_the_extra_there_is_one_message_and_pixels_still_work(table, refusal, monkeypatch):
    for library in ("timm", "transformers", "sentence_transformers", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, library, None)
    words = ["run", "--data", table, *FLAGS, "--image", "photo", "--strategy", "constant"]
    assert "pip install '.[pretrained]'" in refusal(*words)
    assert lf.tabulate(table, **ROLES, **SMALL, pixels=True).media["photo"].values.dtype == np.uint8
    monkeypatch.setattr("lifelong_fair.limits.PIXEL_BYTES", 80 * 3 * 64 * 64 - 1)
    assert "Lower --image-size" in refusal(*words, "--pixels")


def test_prose_is_not_taken_for_totals_delimiters_or_swallowed_rows(tmp_path, embedded, caplog):
    texts = ["Good, really good", "Bad; very", "the subtotal was wrong", "Average"]
    frame = reviews(40).assign(review=[*["a\nsoup, fish, rice, tea\nb"] * 36, *texts])
    frame.to_csv(file := tmp_path / "reviews.csv", index=False)
    lf.run(data=file, text="review", strategy="constant", out=tmp_path / "run", **ROLES)
    assert set(embedded) == {"a soup, fish, rice, tea b", *texts}
    model, typed = (
        lf.load(tmp_path / "run"),
        "\n".join(["review", texts[0], "", *texts[1:], "", ""]),
    )
    for content in (
        typed,
        frame["review"][36:].to_csv(index=False),
        frame[36:].assign(good=None, sex=None, site=None).to_csv(index=False),
    ):
        file.write_text(content)
        assert (len(model.predict(file)), len(embedded)) == (4, 5)
    assert "is empty on line 3: left out" in caplog.text
    file.write_text('review,good,sex,site\n"Oh,1,F,a\nfine,1,F,a\nno",0,M,a\n')
    with pytest.raises(lf.DataError, match=r"line 2 of reviews\.csv is never closed"):
        model.predict(file)


def scans(dtype, dark, step, rows=40, hot=None):
    """Each has a brighter square, and the label is in the brightness of the whole."""
    frame = reviews(rows).drop(columns="review")
    values = np.random.default_rng(0).uniform(0, 1, (rows, 16, 16))
    values[:, 4:12, 4:12] += 4
    values = (dark + step * (values + 5 * frame["good"].to_numpy()[:, None, None])).astype(dtype)
    values[:, 0, 0] = hot or values[:, 0, 0]
    return frame.assign(photo=[as_file(one) for one in values]), values


def as_file(values):
    Image.fromarray(values).save(file := BytesIO(), "PNG" if values.dtype.kind == "u" else "TIFF")
    return file.getvalue()


def pixels_of(frame):
    table = lf.tabulate(frame, **ROLES, image="photo", pixels=True, image_size=16)
    return vectors(table, "photo")[:, 0].astype(float)


@pytest.mark.parametrize(
    ("dtype", "dark", "step"),
    [("u2", 80, 10), ("u2", 30_000, 20), ("i4", -1000, 1e5), ("f4", 0.5, 1e-3)],
)
def test_deep_images_keep_their_contrast_on_one_scale(dtype, dark, step):
    frame, values = scans(dtype, dark, step)
    expected = (values - values.min()) / np.ptp(values) * 255
    for photos in (frame["photo"], list(values), [Image.fromarray(one) for one in values]):
        assert np.abs(pixels_of(frame.assign(photo=photos)) - expected).max() < 0.51


def test_a_hot_pixel_does_not_flatten_the_rest():
    found = pixels_of(scans("u2", 80, 10, hot=65_535)[0])
    assert found[0, 8, 8] - found[0, 1, 1] > 30
    assert found[1].mean() - found[0].mean() > 50


def test_sixteen_bits_that_are_well_used_are_read_as_they_always_were():
    frame, values = scans("u2", 0, 6000)
    assert (pixels_of(frame) == values >> 8).all()
    frame["photo"] = [Image.fromarray(one) for one in values]
    table = lf.tabulate(frame, **ROLES, image="photo", pixels=True)
    assert table.media["photo"].fingerprint.startswith("1f96ab1fc2571cbd")


@pytest.mark.parametrize("pixels", [True, False])
def test_a_deep_images_score_depends_on_no_other_row(tmp_path, embedded, pixels):
    (frame, values), options = scans("u2", 80, 10), {**ROLES, **SMALL, "pixels": pixels}
    # The same files on another scale, whose vectors must not be found in the cache.
    wider = pd.concat([frame, scans("u2", 80, 50, rows=4)[0]], ignore_index=True)
    others = vectors(lf.tabulate(wider, **options), "photo")[:40]
    assert not np.allclose(others, vectors(lf.tabulate(frame, **options), "photo"))
    result = lf.run(data=frame, strategy=Linear, probes=False, out=tmp_path / "run", **options)
    model, stored = lf.load(result.folder), result.predictions
    for row, score in zip(stored["row"][:3], stored["score"], strict=False):
        assert model.predict(frame.loc[[row]])["score"].item() == pytest.approx(score, abs=1e-3)
    for other, fault in (
        (values[0] * 256, "outside the run's"),
        (values[0].astype("u1"), "8 bits"),
    ):
        with pytest.raises(lf.DataError, match=fault):
            model.predict(pd.DataFrame({"photo": [as_file(other)]}))


def test_a_run_without_a_scale_refuses_images_that_need_one(table, tmp_path, pretrained):
    lf.run(data=table, **ROLES, **SMALL, pixels=True, strategy="constant", out=tmp_path / "run")
    model, twelve_bits = lf.load(tmp_path / "run"), scans("u2", 0, 400)[0]
    assert len(model.predict(scans("u2", 0, 6000)[0])) == 40
    with pytest.raises(lf.DataError, match="no scale for those"):
        model.predict(twelve_bits)

    stored, rows = lf.load(TESTS / "fixtures/v3/mixed/run"), pd.DataFrame({"review": ["Fine."] * 4})
    deep, values = scans("u2", 0, 400, rows=4)
    top_bits = stored.predict(rows.assign(image=list((values >> 8).astype("u1"))))
    assert stored.predict(rows.assign(image=deep["photo"])).equals(top_bits)
    with pytest.raises(lf.DataError, match="no scale for those"):
        stored.predict(rows.assign(image=scans("u2", 80, 10, rows=4)[0]["photo"]))


def test_deep_images_that_no_scale_can_serve_are_refused():
    def colour(one):
        """Pillow cannot write 16-bit colour."""
        rows = b"".join(b"\0" + row.repeat(3).astype(">u2").tobytes() for row in one)
        file = BytesIO()
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">IIBBBBB", 16, 16, 16, 2, 0, 0, 0))
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(rows))
        PngImagePlugin.putchunk(file, b"IEND", b"")
        return file.getvalue()

    (frame, dim), bright = scans("u2", 80, 10), scans("u2", 0, 6000)[1]
    assert (pixels_of(frame.assign(photo=list(map(colour, bright)))) == bright >> 8).all()
    for photos, fault in (
        (list(map(colour, dim)), "16-bit colour"),
        ([dim[0].astype("u1"), *dim[1:]], r"of 8 bits.* 1 row\(s\): row 0"),
        ([dim[0] * np.nan, *dim[1:]], "row 0 .*NaN or infinity"),
    ):
        with pytest.raises(lf.DataError, match=fault):
            pixels_of(frame.assign(photo=photos))


TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
TINY_VISION = {**TINY, "image_size": 16, "patch_size": 4}


def test_a_model_that_masks_is_shown_the_whole_image(table, tmp_path, embedded):
    from transformers import ViTImageProcessor, ViTMAEConfig, ViTMAEModel

    model = ViTMAEModel(ViTMAEConfig(**TINY_VISION)).eval()
    for part in (model, ViTImageProcessor(size=16)):
        part.save_pretrained(tmp_path / "mae")
    options = {**ROLES, "image": "photo", "image_model": tmp_path / "mae"}
    files, model.config.mask_ratio = ModelFiles.find(str(tmp_path / "mae")), 0.0
    images = [table.parent / "all/shot 0.png"]
    expected = model(torch.tensor(pictures.decoded(images, 16)) / 127.5 - 1).last_hidden_state
    with pytest.MonkeyPatch.context() as patch:
        # The cache and the run that masking left.
        patch.setattr(ImageModel, "digest", FrozenModel.digest)
        patch.setattr(ImageModel, "_embed", lambda _, x: (torch.ones(len(x), 8), [0] * len(x)))
        lf.run(data=table, strategy="constant", probes=False, out=tmp_path / "run", **options)
    found = vectors(lf.tabulate(table, **options), "photo")
    assert found[0] == pytest.approx(expected.mean(1)[0].detach().numpy(), abs=1e-5)
    assert (ImageModel(files)(images)[0] == ImageModel(files)(images)[0]).all()
    with pytest.raises(lf.DataError, match="masked each image at random"):
        lf.load(tmp_path / "run").predict(table)


def test_any_other_model_that_is_random_is_refused(table, embedded, monkeypatch, tmp_path):
    monkeypatch.setattr(ImageModel, "_load", lambda _: torch.nn.Flatten())
    monkeypatch.setattr(torch.nn.Flatten, "forward", lambda _, x: torch.rand(len(x), 2))
    with pytest.raises(lf.DataError, match="another vector each time"):
        lf.tabulate(table, **ROLES, **SMALL)
    assert not list(tmp_path.rglob("*.npz"))


def test_clip_is_read_as_transformers_saves_it(table, tmp_path, pretrained):
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor, CLIPTokenizer

    model = CLIPModel(CLIPConfig(text_config=TINY, vision_config=TINY_VISION)).eval()
    processor = CLIPImageProcessor(size=16, crop_size=16)
    for part in (model, CLIPProcessor(processor, CLIPTokenizer())):
        part.save_pretrained(tmp_path / "clip")
    found = lf.tabulate(table, **ROLES, image="photo", image_model=tmp_path / "clip")
    pixels = processor(Image.open(table.parent / "all/shot 0.png"), return_tensors="pt")
    expected = model.vision_model(**pixels).last_hidden_state.mean(1).detach()
    assert vectors(found, "photo")[0] == pytest.approx(expected[0].numpy(), abs=1e-4)


def test_the_default_models_are_those_of_the_published_records(pretrained, monkeypatch):
    asked, models = [], {ImageModel: "8a4028dbef19aab9", TextModel: "e2c7f27f5ff43ec4"}
    for kind, digest in models.items():
        folder = pretrained[kind.kind]
        monkeypatch.setattr(
            "huggingface_hub.snapshot_download",
            lambda _, revision, folder=folder, **__: asked.append(revision) or folder,
        )
        assert ModelFiles.find(kind.default).digest().startswith(digest)
        ModelFiles.find(f"{kind.default}@main")
        assert asked[-2:] == [folder.name, "main"]


def test_a_cut_download_of_a_model_gets_one_message(monkeypatch):
    import httpx2

    def cut(*_, **__):
        raise httpx2.RemoteProtocolError("peer closed connection")

    monkeypatch.delenv("LIFELONG_FAIR_OFFLINE")
    monkeypatch.setattr("huggingface_hub.snapshot_download", cut)
    with pytest.raises(lf.DataError, match=r"\(peer closed connection\)\. Try again"):
        ModelFiles.find("some/model")


def test_embedding_looks_for_a_gpu_only_if_the_run_asks_for_one(table, embedded, monkeypatch):
    asked, cuda = [], SimpleNamespace(is_available=lambda: asked.append(1))
    monkeypatch.setattr(embedding_device, "torch", SimpleNamespace(cuda=cuda, device=torch.device))
    options = {"data": table, **ROLES, "image": "photo", "strategy": "constant", "probes": False}
    for size, accelerator, count in ((8, "cpu", 0), (12, "auto", 1)):
        lf.run(**options, image_size=size, accelerator=accelerator)
        assert len(asked) == count


@pytest.mark.parametrize("is_8_bit", [True, False])
def test_an_avalanche_model_takes_images_on_the_scale_that_it_learned(tmp_path, is_8_bit):
    (frame, values), benchmarks = scans("f4", 0.2, 0.01), lf.import_avalanche().benchmarks
    plain = ((values - values.min()) / np.ptp(values) * 255).round().astype("u1")
    images = torch.tensor((plain / 255 - 0.13) / 0.31 if is_8_bit else values)[:, None]
    pairs = torch.utils.data.TensorDataset(images, torch.tensor(frame["good"].to_numpy()))
    group = benchmarks.utils.DataAttribute(frame["sex"].tolist(), "sex")
    dataset = benchmarks.utils.AvalancheDataset([pairs], data_attributes=[group])
    scenario = benchmarks.benchmark_from_datasets(train=[dataset])
    stored = lf.run(scenario, Linear, sensitive="sex", probes=False, out=tmp_path).predictions
    right, wrong = (plain, values) if is_8_bit else (values, plain)
    scores = lf.load(tmp_path).predict(pd.DataFrame({"image": list(right)}))["score"]
    assert scores[stored["row"]].tolist() == pytest.approx(stored["score"].tolist(), abs=1e-4)
    with pytest.raises(lf.DataError, match="8 bits"):
        lf.load(tmp_path).predict(pd.DataFrame({"image": list(wrong)}))
