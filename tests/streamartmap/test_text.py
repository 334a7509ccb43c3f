"""Free text, from tokenization to the text model's logits."""

import collections
import math
import pickle

import numpy as np
import pandas as pd
import pytest

from streamart import LateLabels, StreamARTMAP, storage
from streamart.base import GRADE, LEARN
from streamart.encoding.tokens import hash_tokens
from streamart.streamartmap.experts.text import MAX_TOKENS, PRIOR_COUNT
from tests.contract.streams import (
    collect_probabilities,
    compute_accuracy,
    get_learned_state,
    train_model,
)

LATIN, CYRILLIC, DEVANAGARI = "abcdefghij", "абвгдежзик", "किकीकुकूकेकैकोकौकंकः"


def make_messages(n_rows, alphabet=LATIN, seed=0):
    """Return rows of text with six noise tokens, and one of the five tokens of their class."""
    rng, letter_length = np.random.default_rng(seed), len(alphabet) // 10

    def format_token(number):
        return "".join(alphabet[int(d) * letter_length :][:letter_length] for d in str(number))

    labels = rng.integers(3, size=n_rows).tolist()
    token_ids = [[100 + y + 3 * rng.integers(5), *rng.integers(200, 999, 6)] for y in labels]
    texts = [" ".join(map(format_token, rng.permutation(ids))) for ids in token_ids]
    return [({"text": text}, y) for text, y in zip(texts, labels, strict=True)]


@pytest.mark.parametrize("alphabet", [LATIN, CYRILLIC, DEVANAGARI])
def test_tokens_are_learned_in_any_script(alphabet):
    assert compute_accuracy(StreamARTMAP(), make_messages(800, alphabet), last_n_rows=300) > 0.97


def test_token_hashes_depend_on_feature_but_not_on_case_or_punctuation():
    assert hash_tokens("a", "«Ça va, TRÈS bien!»") == hash_tokens("a", "bien très ça  va va")
    assert not set(hash_tokens("a", "one two three")) & set(hash_tokens("b", "one two three"))


def test_numbers_with_the_same_format_have_a_common_token():
    assert len(set(hash_tokens("a", "x y 0712345")) & set(hash_tokens("a", "v w 0898765"))) == 1


@pytest.mark.parametrize(
    ("nominal", "text"), [(None, "New York"), (None, "A-1-b-2"), (["a"], "one two three")]
)
def test_names_codes_and_nominal_attributes_are_not_tokenized(nominal, text):
    model = train_model(StreamARTMAP(nominal_attributes=nominal), [({"a": text}, 0)] * 3)
    model.learn_many(pd.DataFrame({"a": [text]}), [0])
    assert model._compiled_model.text_model.n_tokens == 0


def test_row_batch_and_unpickled_models_agree():
    long_text = " ".join(f"{a}{b}{c}" for a in LATIN for b in LATIN for c in LATIN)
    rows = [(x | {"a": 1.0 * y, "b": 0.5}, y) for x, y in make_messages(300)]
    for i, (x, _) in enumerate(rows):
        x["title"] = [None, "short", "a longer title", long_text][i % 7 % 4]
        if 100 < i < 250 and i % 50:  # enough rows for the encoder to specialize on numbers
            del x["text"], x["title"]
    row_model, batch_model = StreamARTMAP(), StreamARTMAP()
    probabilities = collect_probabilities(row_model, rows)
    columns = {name: [x.get(name) for x, _ in rows] for name in ("title", "a", "b", "text")}
    result = batch_model.run_columns(columns, 300, GRADE | LEARN, [y for _, y in rows])
    assert get_learned_state(batch_model) == get_learned_state(row_model)
    assert result.probabilities[-1].tolist() == list(probabilities[-1].values())
    unpickled = pickle.loads(pickle.dumps(row_model))
    assert collect_probabilities(unpickled, rows) == collect_probabilities(row_model, rows)


def test_pending_rows_retain_their_tokens():
    rows = make_messages(600)
    expected = collect_probabilities(StreamARTMAP(), rows)
    assert collect_probabilities(LateLabels(StreamARTMAP()), rows) == expected
    row_model, batch_model = LateLabels(StreamARTMAP()), LateLabels(StreamARTMAP())
    for row_id, (x, _) in enumerate(rows):
        row_model.predict_one(x, id=row_id)
    row_model = storage.loads(storage.dumps(row_model))
    for row_id, (_, y) in enumerate(rows):
        row_model.label(row_id, y)
    X = pd.DataFrame([x for x, _ in rows])
    batch_model.predict_many(X)
    batch_model.learn_many(X, [y for _, y in rows])
    for wrapper in (row_model, batch_model):
        wrapper.flush()
        assert compute_accuracy(wrapper.model, make_messages(50, seed=1)) > 0.95


def test_pruning_bounds_the_token_table_and_retains_informative_tokens():
    rows = make_messages(900)
    noise = np.random.default_rng(0).choice(list(LATIN), (900, 100, 8)).view("U8")[..., 0]
    rows = [({"text": f"{x['text']} {' '.join(noise[i])}"}, y) for i, (x, y) in enumerate(rows)]
    model = StreamARTMAP()
    assert compute_accuracy(model, rows, last_n_rows=200) > 0.9
    assert model._compiled_model.text_model.sizes["tokens"] == MAX_TOKENS < noise.size / 2


def test_bayes_logits_match_reference():
    rows, query = make_messages(200), make_messages(1, seed=1)[0][0]
    model = train_model(StreamARTMAP(), rows)
    model.predict_one(query)
    pairs = [(token, y) for x, y in rows for token in hash_tokens("text", x["text"])]
    counts, class_totals = collections.Counter(pairs), collections.Counter(y for _, y in pairs)

    def compute_log_lift(token, y):
        prior = (class_totals[y] + 1) / (class_totals.total() + 3)
        total = sum(counts[token, label] for label in range(3))
        return math.log((counts[token, y] + PRIOR_COUNT * prior) / (total + PRIOR_COUNT) / prior)

    tokens = hash_tokens("text", query["text"])
    sums = [sum(compute_log_lift(token, y) for token in tokens) for y in model.classes]
    expected = np.array(sums) / len(tokens) ** 0.5
    assert model._compiled_model.text_model.bayes_logits[:3] == pytest.approx(expected, abs=0.01)
