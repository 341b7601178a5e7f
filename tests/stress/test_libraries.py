"""Real work with real libraries gives the plain run's result, bit for bit."""

import hashlib

import numpy as np
import pytest
from outside import require_module

import jupyter_prof as jp

pytestmark = [pytest.mark.stress, pytest.mark.usefixtures("native")]

MODES = [{}, {"exact": True}, {"level": "all"}, {"level": "all", "exact": True, "buffer_mb": 4}, {"memory": True}]


def with_sklearn(_folder):
    from sklearn import cluster, datasets, decomposition, ensemble, linear_model, model_selection, neural_network, svm
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    x, y = (each[:400] for each in datasets.load_digits(return_X_y=True))
    pipeline = make_pipeline(
        FunctionTransformer(lambda values: np.log1p(values)),
        StandardScaler(),
        decomposition.PCA(12, random_state=0),
        linear_model.LogisticRegression(),
    )
    search = model_selection.GridSearchCV(pipeline, {"logisticregression__C": [0.1, 1]}, cv=3).fit(x, y)
    yield search.cv_results_["mean_test_score"]
    yield search.predict_proba(x)
    forest = ensemble.RandomForestClassifier(20, n_jobs=2, random_state=0).fit(x, y)
    yield forest.set_params(n_jobs=1).predict_proba(x)
    yield ensemble.GradientBoostingRegressor(n_estimators=20, random_state=0).fit(x, y).predict(x)
    yield svm.SVC(kernel=lambda left, right: left @ right.T).fit(x, y).decision_function(x)
    yield cluster.AgglomerativeClustering(10).fit_predict(x)
    yield neural_network.MLPClassifier([16], tol=1, random_state=0).fit(x, y).coefs_[0]


def with_pandas(folder):
    import pandas as pd

    chance, size = np.random.default_rng(0), 20_000
    frame = pd.DataFrame(
        {
            "key": chance.choice(list("abcdefgh"), size),
            "value": chance.normal(size=size),
            "time": pd.date_range("2020-01-01", periods=size, freq="min"),
        }
    )
    frame.to_csv(folder / "frame.csv", index=False)
    frame = pd.read_csv(folder / "frame.csv", parse_dates=["time"], converters={"key": lambda text: text.upper()})
    limit = 0.5  # noqa: F841 (`query` finds it in its caller's frame.)
    yield frame.query("value > @limit").value
    yield frame.head(3000).apply(lambda row: row.value * ord(row.key), axis=1)
    yield frame.groupby("key").value.transform(lambda values: (values - values.mean()) / values.std())
    yield frame.value.rolling(20).apply(lambda window: window.max() - window[0], raw=True)
    yield frame.set_index("time").value.resample("6h").agg(["mean", "std"])
    yield frame.pivot_table("value", frame.time.dt.hour, "key")
    yield frame.merge(frame.groupby("key").value.median().reset_index(), on="key").eval("value_x - value_y")
    yield [sum(row.value for row in frame.itertuples())]


def with_transformers(folder):
    import torch
    import transformers

    transformers.set_seed(0)
    sizes = {"vocab_size": 64, "n_positions": 32, "n_embd": 16, "n_layer": 2, "n_head": 2}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    texts = torch.randint(1, 64, (48, 12))
    arguments = transformers.TrainingArguments(
        folder, max_steps=8, save_strategy="no", report_to=[], use_cpu=True, disable_tqdm=True
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=[{"input_ids": t, "labels": t} for t in texts])
    yield [trainer.train().training_loss]
    yield from (each.detach() for each in model.parameters())
    for way in ({"do_sample": True}, {"num_beams": 2}):
        yield model.eval().generate(texts[:2], max_new_tokens=8, pad_token_id=0, **way)
    yield torch.get_rng_state()


def digests(results):
    return [hashlib.sha256(np.asarray(each).tobytes()).hexdigest() for each in results]


@pytest.mark.parametrize("work", [with_sklearn, with_pandas, with_transformers])
def test_the_results_are_the_same(work, tmp_path):
    require_module(work.__name__.removeprefix("with_"))
    plain = digests(work(tmp_path))
    for options in MODES:
        with jp.Profiler(quiet=True, **options) as profiler:
            profiled = digests(work(tmp_path))
        assert profiled == plain, options
        assert work.__name__ in set(profiler.profile.functions.function)
