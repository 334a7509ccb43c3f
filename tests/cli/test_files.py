"""`streamart evaluate` on synthetic samples of real-world file formats."""

import json
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[1] / "files" / "samples"
TARGETS = {"letter-case": "Y", "libsvm": "label", "free-text": "label", "time-of-day": "shift"}


@pytest.fixture
def run_sample(run_evaluate):
    def run_sample(name, *options, model="FuzzyARTMAP", target=None):
        target = target or TARGETS.get(name.split(".")[0], "fault")
        return run_evaluate(str(SAMPLES / name), "-t", target, "-m", model, "--json", *options)

    return run_sample


def parse_scores(result):
    assert result.exit_code == 0, result.output
    record = json.loads(result.stdout.splitlines()[0])
    return {name: record[name] for name in ("rows", "accuracy", "log_loss")}


def get_clean_name(name):
    return f"{name.split('.')[0]}.clean.csv"


@pytest.mark.parametrize(
    "name",
    [
        "array.json",
        "decimal-comma.csv",
        "letter-case.parquet",
        "libsvm.svm",
        "mixed-codes.csv",
        "nested.jsonl",
        "pandas-index.csv",
        "pandas-index.parquet",
        "short-header.txt",
        "sparse.arff",
        "stray-quotes.tsv",
        "thousands-point.csv",
        "thousands.csv",
        "title-row.csv",
        "vector.jsonl",
        "workbook.xlsx",
        "zipped.csv.zip",
    ],
)
def test_sample_has_the_same_scores_as_its_clean_csv(run_sample, name):
    expected = parse_scores(run_sample(get_clean_name(name)))
    assert parse_scores(run_sample(name)) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["free-text.csv", "time-of-day.csv"])
def test_raw_text_and_times_score_close_to_engineered_features(run_sample, name):
    actual = parse_scores(run_sample(name, model="StreamARTMAP"))
    clean = parse_scores(run_sample(get_clean_name(name), model="StreamARTMAP"))
    assert actual["rows"] == clean["rows"]
    assert actual["accuracy"] > clean["accuracy"] - 0.1


@pytest.mark.parametrize(
    "name", ["nested.jsonl", "vector.jsonl", "time-of-day.csv", "weka-forms.arff"]
)
def test_river_models_receive_flattened_rows(run_sample, name):
    drop = ["--drop", "mode"] if name.endswith("jsonl") else []
    model = "preprocessing.StandardScaler | linear_model.SoftmaxRegression"
    assert parse_scores(run_sample(name, *drop, model=model))["accuracy"] > 0.5


@pytest.mark.parametrize("name", ["pandas-index.csv", "pandas-index.parquet"])
def test_pandas_index_is_dropped_with_a_warning(run_sample, name):
    assert "a saved index" in run_sample(name).stderr


def test_multiple_targets_are_rejected(run_sample):
    result = run_sample("multi-label.csv", "-t", "leak")
    assert result.exit_code == 2
    assert "'fault', 'leak'" in result.stderr


def test_headerless_table_requires_no_header_flag(run_sample):
    for target in ("yes", "fault", "4"):
        result = run_sample("no-header.data", target=target)
        assert result.exit_code == 2
        assert "pass --no-header" in result.stderr
    actual = parse_scores(run_sample("no-header.data", "--no-header", target="4"))
    assert actual == pytest.approx(parse_scores(run_sample("no-header.clean.csv")))


@pytest.mark.parametrize("name", ["two-line-cell.csv", "weka-forms.arff"])
def test_every_row_is_read(run_sample, name):
    assert parse_scores(run_sample(name))["rows"] == 30


def test_arff_sample_weights_are_applied(run_sample, tmp_path):
    unweighted = tmp_path / "unweighted.arff"
    unweighted.write_text((SAMPLES / "weights.arff").read_text().replace(",{2}", ""))
    clean = parse_scores(run_sample("weights.clean.csv"))
    assert parse_scores(run_sample(str(unweighted))) == pytest.approx(clean)
    weighted = parse_scores(run_sample("weights.arff"))
    assert weighted["rows"] == clean["rows"]
    assert weighted["log_loss"] != pytest.approx(clean["log_loss"])


def test_error_message_suggests_the_flag_that_fixes_it(run_evaluate, tmp_path):
    (tmp_path / "a.csv").write_text("v^day^y\n1,200^01/02/2024^a\nlost^02/02/2024^b\n5^^a\n")
    arguments = ["a.csv", "-t", "y", "-m", "FuzzyARTMAP", "--separator", "^"]
    for hint in ("--dates day-first", "--decimal ,", "--missing lost"):
        assert f"pass {hint}." in run_evaluate(*arguments).stderr
        arguments += hint.split()
    assert run_evaluate(*arguments).exit_code == 0
