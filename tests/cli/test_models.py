import pytest

import streamart
from streamart.cli import UserError
from streamart.cli.models import build_model


def test_native_models_accept_parameters_and_as_published():
    assert type(build_model("StreamARTMAP")) is streamart.StreamARTMAP
    model = build_model("streamart.FuzzyARTMAP(vigilance=0.8, bounds=(-1, 1), max_nodes=None)")
    assert (model.vigilance, model.bounds, model.max_nodes) == (0.8, (-1, 1), None)
    published = streamart.ALSLMAP.as_published
    assert build_model("ALSLMAP.as_published")._get_params() == published()._get_params()
    assert build_model("ALSLMAP.as_published(vigilance=0.7)").vigilance == 0.7


def test_river_models_can_be_nested_and_piped():
    model = build_model("ensemble.BaggingClassifier(model=FuzzyARTMAP(vigilance=0.6), n_models=2)")
    assert [member.vigilance for member in model] == [0.6, 0.6]
    pipeline = build_model(
        "river.preprocessing.StandardScaler | linear_model.LogisticRegression(optim.SGD(0.5))"
    )
    assert pipeline["LogisticRegression"].optimizer.learning_rate == 0.5


def test_retrained_accepts_scikit_learn_estimators():
    steps = "[('a', sklearn.decomposition.PCA(2)), ('b', sklearn.svm.SVC(C=3))]"
    model = build_model(f"Retrained(sklearn.pipeline.Pipeline({steps}), every=50)")
    assert (model.every, model.estimator["b"].C) == (50, 3)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("streamartmap", "Did you mean StreamARTMAP"),
        ("ARFClassifier", r"Did you mean forest\.ARFClassifier"),
        ("", "expected Name"),
        ("FuzzyARTMAP(vigilance=", "expected Name"),
        ("FuzzyARTMAP(vigilence=0.5)", "vigilence"),
        ("FuzzyARTMAP(vigilance=7)", "vigilance must be"),
        ("tree.HoeffdingTreeClassifier(leaf_prediction=nb)", "write leaf_prediction='nb'"),
        ("forest.ARFClassifier.as_published", "has no published form"),
        ("linear_model.LinearRegression", "not a classifier"),
        ("sklearn.svm.SVC()", r"write Retrained\(sklearn.svm.SVC\(\)\)"),
        ("Retrained(LGBMClassifier())", r"Did you mean lightgbm\.LGBMClassifier"),
        ("Retrained(sklearn.utils.Bunch())", "not an estimator class"),
        ("Retrained(sklearn.linear_model.Ridge())", "instance of a classifier"),
        ("3", "not a classifier"),
    ],
)
def test_invalid_spec_raises_a_specific_error(spec, message):
    with pytest.raises(UserError, match=message):
        build_model(spec)


@pytest.mark.parametrize(
    "spec",
    [
        "open('touched', 'w')",
        "FuzzyARTMAP(vigilance=open('touched', 'w'))",
        "__import__('pathlib').Path('touched').touch()",
        "datasets.base.pathlib.Path('touched').touch()",
        "Retrained(sklearn.datasets.dump_svmlight_file([[1]], [1], 'touched'))",
        "Retrained(sklearn.base.np.save('touched', 1))",
        "save(FuzzyARTMAP(), 'touched')",
        "[open('touched', 'w') for _ in 'a']",
        "compose.FuncTransformer(lambda x: open('touched', 'w')) | FuzzyARTMAP",
    ],
)
def test_spec_cannot_execute_arbitrary_code(spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError):
        build_model(spec)
    assert not list(tmp_path.iterdir())
