"""Delayed labels, rankings and the output files of `streamart evaluate`."""

import csv
import datetime
import json
import random
import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics

import streamart

NATIVE_MODEL = "FuzzyARTMAP"
BATCH_MODEL = "Retrained(sklearn.linear_model.LogisticRegression(), every=100)"
FRAUD, VALID = "=fraud()", "valid"


def write_payments(n_rows=1200, valid_label=VALID):
    """Write a row per ten minutes, with a label delay of an hour for fraud and otherwise a day."""
    rng, start = random.Random(0), datetime.datetime(2025, 3, 1)
    with open("pay.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["at", "amount", "risk", "reported", "y"])
        for i in range(n_rows):
            is_fraud, time = rng.random() < 0.08, start + datetime.timedelta(minutes=10 * i)
            label_time = time + datetime.timedelta(hours=1 if is_fraud else 24)
            label = FRAUD if is_fraud else valid_label
            amount, risk = rng.gauss(2 * is_fraud, 1), rng.gauss(is_fraud, 1)
            writer.writerow([time, amount, risk, label_time, label])


def parse_records(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predictions_file_reproduces_the_printed_metrics(run_evaluate, suffix):
    write_payments()
    options = ["-t", "y", "--time", "at", "--delay", "12h", "--drop", "reported", "--json"]
    options += ["-m", NATIVE_MODEL, "-m", BATCH_MODEL, "--predictions", f"p.{suffix}"]
    records = parse_records(run_evaluate("pay.csv", *options))
    table = pd.read_csv("p.csv") if suffix == "csv" else pd.read_parquet("p.parquet")
    fraud_text = f"'{FRAUD}" if suffix == "csv" else FRAUD
    assert list(table) == [
        *["model", "row", "time", "scored", "label", "prediction"],
        *[f"probability_{FRAUD}", f"probability_{VALID}"],
    ]
    for record in records[:2]:
        model_rows = table[table.model == record["model"]]
        assert model_rows.row.tolist() == list(range(1200))
        assert (record["positive"], record["warm_up"], record["rows"]) == (FRAUD, 72, 1128)
        model_rows = model_rows[model_rows.scored]
        y_true, y_pred = model_rows.label == fraud_text, model_rows.prediction == fraud_text
        y_score = model_rows[f"probability_{FRAUD}"]
        assert record["roc_auc"] == pytest.approx(metrics.roc_auc_score(y_true, y_score))
        assert record["average_precision"] == pytest.approx(
            metrics.average_precision_score(y_true, y_score)
        )
        assert record["f1"] == pytest.approx(metrics.f1_score(y_true, y_pred))
        assert record["roc_auc"] > 0.6


def test_imbalanced_stream_reports_average_precision_first(run_evaluate):
    write_payments()
    result = run_evaluate("pay.csv", "-t", "y", "--drop", "reported", "-m", BATCH_MODEL)
    lines = result.stdout.splitlines()
    assert lines[1].split()[:5] == ["Model", "Average", "precision", "ROC", "AUC"]
    assert lines[-1].startswith(f"The positive class, '{FRAUD}', is ")
    assert "has an average precision of 0." in lines[-1]


def test_costs_increase_recall_without_changing_roc_auc(run_evaluate):
    write_payments()
    models = [f"-m{NATIVE_MODEL}", f"-m{NATIVE_MODEL}(costs={{'{FRAUD}': 1000}})"]
    for extra_args in ([], ["--delay", "30"]):
        unweighted, weighted, *_ = parse_records(
            run_evaluate("pay.csv", "-ty", "--drop=reported", *models, *extra_args, "--json")
        )
        assert weighted["recall"] > unweighted["recall"]
        assert weighted["roc_auc"] == unweighted["roc_auc"]


def test_saved_model_is_trained_and_sources_are_not_overwritten(run_evaluate):
    write_payments()
    options = ["pay.csv", "-t", "y", "--drop", "reported", "-m", BATCH_MODEL, "-m", NATIVE_MODEL]
    assert f"Saved {NATIVE_MODEL} in model" in run_evaluate(*options, "--save", "model").stderr
    assert streamart.load("model").n_learned == 1200
    Path("link.csv").symlink_to("pay.csv")
    for flag in ("--save", "--predictions", "--table"):
        assert "that file is a source" in run_evaluate(*options, flag, "link.csv").stderr


def test_multiple_sources_produce_a_ranking_table(run_evaluate):
    write_payments(300)
    models = [f"-m{NATIVE_MODEL}", "-mtree.HoeffdingTreeClassifier", "-mdummy.PriorClassifier"]
    args = ["pay.csv", "circle", "Phishing", "-t", "y", "--rows", "300", *models, "--seeds", "2"]
    files = ["--table", "t.csv", "--table", "t.md", "--table", "t.tex", "--predictions", "p.csv"]
    result = run_evaluate(*args, *files, "--report", "r.html")
    assert "Friedman's test gives" in result.stdout
    assert "Critical difference" in Path("r.html").read_text("utf-8")
    runs = pd.DataFrame(parse_records(run_evaluate(*args, "--json")))
    table = pd.read_csv("t.csv", index_col=0)
    means = runs.pivot_table("accuracy", "stream", "model").loc[table.index[:3], table.columns]
    assert table[:3].to_numpy() == pytest.approx(means.to_numpy())
    assert table.loc["Mean rank"].tolist() == pytest.approx(
        means.rank(axis=1, ascending=False).mean().tolist()
    )
    predictions = pd.read_csv("p.csv", low_memory=False)
    assert set(predictions.groupby(["stream", "seed", "model"]).size()) == {300}


def test_label_time_column_delays_labels_and_is_not_a_feature(run_evaluate):
    write_payments()
    options = ["pay.csv", "-t", "y", "-m", NATIVE_MODEL, "--time", "AT", "--label-time", "reported"]
    result = run_evaluate(*options, "--json", "--wait", "2d", "--save", "model")
    assert 6 <= parse_records(result)[0]["warm_up"] < 144
    assert "No label 'valid' arrived before row 144" in result.stderr
    saved = streamart.load("model")
    assert (saved.wait, saved.time) == (datetime.timedelta(days=2), "at")
    assert (saved.n_waiting, saved.n_held, saved.model.n_learned) == (0, 0, 1200)
    assert not any(name.startswith("reported") for name in saved.model.features)


@pytest.mark.parametrize("extra_args", [[], ["--drop", "at"]])
def test_default_label_applies_to_unlabeled_rows_after_timeout(run_evaluate, extra_args):
    write_payments(valid_label="")
    options = ["--time", "at", "--drop", "reported", "--wait", "1d", "--otherwise", VALID]
    models = ["-m", NATIVE_MODEL, "-m", "naive_bayes.GaussianNB", "-m", BATCH_MODEL]
    result = run_evaluate("pay.csv", "-t", "y", *models, *options, *extra_args, "--json")
    for record in parse_records(result)[:3]:
        assert (record["positive"], record["rows"]) == (FRAUD, 1200 - 144)
        assert record["roc_auc"] > 0.6


def test_report_shows_feature_importance_and_drift(run_evaluate):
    rng = random.Random(0)
    rows = ((rng.gauss(0, 1), rng.gauss(3 * (i >= 1500), 1), rng.random()) for i in range(3000))
    lines = (f"{a},{b},{c},{a > 0}\n" for a, b, c in rows)
    Path("plant.csv").write_text("informative,shifted,noise,y\n" + "".join(lines))
    run_evaluate("plant.csv", "-t", "y", "-m", NATIVE_MODEL, "--report", "r.html")
    section = Path("r.html").read_text("utf-8").partition('id="features"')[2].partition("</table>")
    cells = re.findall(r"<td[^>]*>(.*?)</td>", section[0])
    table = {cells[i]: cells[i + 1 : i + 4] for i in range(0, len(cells), 4)}
    assert cells[0] == "informative"
    assert (table["informative"][1:], table["shifted"][1]) == (["0", "-"], "1")
    assert 1500 <= int(table["shifted"][2].replace(",", "")) < 1700
    assert ">shifted</text>" in section[2].partition("</section>")[0]


def test_active_learner_stays_within_its_budget(run_evaluate):
    write_payments()
    model = f"AskForLabels({NATIVE_MODEL}(), budget=0.1)"
    for extra_args in ([], ["--delay", "50"]):
        options = ["--drop", "reported", "-m", model, "--json", "--save", "model", *extra_args]
        record = parse_records(run_evaluate("pay.csv", "-t", "y", *options))[0]
        n_queries = record["labels_asked"]
        inner = streamart.load("model").model
        assert 0.7 * n_queries < getattr(inner, "model", inner).n_learned <= n_queries < 150


@pytest.mark.parametrize("extra_args", [[], ["--delay", "5"]])
def test_saved_model_accepts_raw_nominal_and_boolean_values(run_evaluate, tmp_path, extra_args):
    rows = [(1000 + i % 3, i % 2 == 0) for i in range(120)]
    lines = [f"{code},{online},{code} {online}\n" for code, online in rows]
    (tmp_path / "rows.csv").write_text("".join(["zip,online,y\n", *lines]))
    options = ["-t", "y", "--nominal", "zip", "-m", "FuzzyARTMAP", "--save", "m", *extra_args]
    assert run_evaluate("rows.csv", *options).exit_code == 0
    model = streamart.load(tmp_path / "m")
    for code, online in rows[:6]:
        assert model.predict_one({"zip": code, "online": online}) == f"{code} {online}"
