"""A bag-of-words model for the tokens of free text."""

from typing import override

import numpy as np

from streamart.core.row import Row
from streamart.jit import Array, State, array, kernel, scalar
from streamart.kernels.gradients import LN2, UNDERFLOW_EPSILON, log2
from streamart.kernels.simd import LANES, broadcast_f32, get_flat_view, load, reduce_sum, store
from streamart.streamartmap.expert_outputs import ExpertOutputs

MAX_TOKENS = 2**15  # 4 MB per 16 classes
MAX_TABLE_ENTRIES = 2**22  # tokens × classes, so that a model with many classes has fewer tokens
INITIAL_TOKEN_CAPACITY = 64
BUCKETS_PER_TOKEN = 2  # so that the hash table is at most half full

PRIOR_COUNT = 2.0  # a token's pseudocount, divided among the classes by their priors
LEARNING_RATE = 0.7  # large, since each token occurs in few rows
DECAY, DAMPING = 0.998, 0.1  # of AdaGrad, as in `ScoreTable`
INITIAL_BAYES_WEIGHT = 2.0  # It converges to between 1, for short texts, and 4, for long ones.
BAYES_WEIGHT_RATE, BAYES_WEIGHT_DECAY, BAYES_WEIGHT_DAMPING = 0.1, 0.999, 2.0
MIN_PROBABILITY = 1e-30  # so that its logarithm is finite

_EMPTY_BUCKET = -1


class TextModel(State):
    """Naive Bayes and a softmax regression on tokens, which add to another expert's logits.

    Naive Bayes learns a token from one or two rows but is overconfident, so its `bayes_weight` is
    learned. The regression, in `scores`, fits the residual and tracks drift. It declares no output,
    so it costs nothing on a stream without text.
    """

    n_tokens: int = scalar(0, upper_bound="tokens")
    hashes: Array = array(np.uint32, "tokens")
    counts: Array = array(np.float32, "tokens", "classes")
    token_totals: Array = array(np.float32, "tokens")
    class_totals: Array = array(np.float32, "classes")
    scores: Array = array(np.float32, "tokens", "classes")
    squared_gradients: Array = array(np.float32, "tokens")
    bayes_weight: float = scalar(INITIAL_BAYES_WEIGHT)
    bayes_squared_gradient: float = scalar(0.0)

    is_index_current: bool = scalar(False, saved=False)  # whether `token_indexes` is valid
    token_indexes: Array = array(np.int32, "tokens", BUCKETS_PER_TOKEN, saved=False)  # a hash table
    bayes_logits: Array = array(np.float32, "classes", saved=False)

    @kernel(inline=True)
    def needs_resize(self, row: Row) -> bool:
        """Return whether the tokens of `row` may not fit, and the table can grow."""
        size = len(self.hashes)
        can_grow = size < MAX_TOKENS and 2 * size * len(self.bayes_logits) <= MAX_TABLE_ENTRIES
        return self.n_tokens + row.n_tokens > size and can_grow

    def ensure_capacity(self, row: Row) -> None:
        while self.needs_resize(row):
            self.is_index_current = False
            self.resize(tokens=max(2 * self.sizes["tokens"], INITIAL_TOKEN_CAPACITY))

    @override
    def validate_restored_state(self) -> None:
        if (capacity := self.sizes["tokens"]).bit_count() > 1:
            raise ValueError(f"the token capacity {capacity} is not a power of two")

    @kernel
    def find_bucket(self, token: int) -> int:
        """Return the bucket of the hash `token`, or its empty bucket, by linear probing."""
        indexes = get_flat_view(self.token_indexes)
        bucket = token & (len(indexes) - 1)
        while indexes[bucket] != _EMPTY_BUCKET and self.hashes[indexes[bucket]] != token:
            bucket = (bucket + 1) & (len(indexes) - 1)
        return bucket

    @kernel
    def rebuild_index(self) -> None:
        indexes = get_flat_view(self.token_indexes)
        for bucket in range(len(indexes)):
            indexes[bucket] = _EMPTY_BUCKET
        for j in range(self.n_tokens):
            indexes[self.find_bucket(self.hashes[j])] = j
        self.is_index_current = True

    @kernel
    def add_token_logits(self, row: Row, outputs: ExpertOutputs, index: int) -> None:
        """Add the logits of the row's tokens to output `index`, and normalize it again."""
        if not self.is_index_current:
            self.rebuild_index()
        indexes, logits = get_flat_view(self.token_indexes), outputs.probabilities
        bayes_logits, n_classes, totals = self.bayes_logits, outputs.n_classes, broadcast_f32(0)
        for k in range(0, n_classes, LANES):
            store(logits, (index, k), LN2 * log2(load(logits, index, k) + MIN_PROBABILITY))
            store(bayes_logits, k, broadcast_f32(0))
            totals += load(self.class_totals, k)
        total_count = reduce_sum(totals) + np.float32(n_classes)
        for i in range(row.n_tokens if self.n_tokens else 0):
            j = indexes[self.find_bucket(row.tokens[i])]
            if j == _EMPTY_BUCKET:
                continue
            inverse_count = np.float32(1 / (self.token_totals[j] + PRIOR_COUNT))
            for k in range(0, n_classes, LANES):
                prior = (load(self.class_totals, k) + 1) / total_count
                lift = (load(self.counts, j, k) / prior + PRIOR_COUNT) * inverse_count
                store(bayes_logits, k, load(bayes_logits, k) + log2(lift))
                store(logits, (index, k), load(logits, index, k) + load(self.scores, j, k))
        scale = np.float32(LN2 / np.sqrt(row.n_tokens))  # since tokens are not independent
        for k in range(0, n_classes, LANES):
            evidence = load(bayes_logits, k) * scale
            store(bayes_logits, k, evidence)
            store(logits, (index, k), load(logits, index, k) + evidence * self.bayes_weight)
        outputs.apply_softmax(index)

    @kernel
    def learn(self, row: Row, outputs: ExpertOutputs, index: int) -> None:
        """After `add_token_logits`, count the row's tokens and fit `outputs.errors[index]`."""
        errors, n_classes, label = outputs.errors, outputs.n_classes, outputs.label
        squared_errors, gradients = broadcast_f32(UNDERFLOW_EPSILON), broadcast_f32(0)
        for k in range(0, n_classes, LANES):
            squared_errors += load(errors, index, k) * load(errors, index, k)
            gradients += load(errors, index, k) * load(self.bayes_logits, k)
        squared_norm, gradient = reduce_sum(squared_errors), reduce_sum(gradients)
        square = BAYES_WEIGHT_DECAY * self.bayes_squared_gradient + gradient * gradient
        bayes_step = BAYES_WEIGHT_RATE * gradient / np.sqrt(square + BAYES_WEIGHT_DAMPING)
        self.bayes_squared_gradient = square
        self.bayes_weight = max(self.bayes_weight + bayes_step, 0.0)

        while self.n_tokens + row.n_tokens > len(self.hashes):
            self.prune_rare_tokens()
        if not self.is_index_current:
            self.rebuild_index()
        indexes, squares = get_flat_view(self.token_indexes), self.squared_gradients
        rate = np.float32(LEARNING_RATE / np.sqrt(row.n_tokens))
        for i in range(row.n_tokens):
            bucket = self.find_bucket(row.tokens[i])
            if indexes[bucket] == _EMPTY_BUCKET:
                indexes[bucket], self.hashes[self.n_tokens] = self.n_tokens, row.tokens[i]
                self.n_tokens += 1
            j = indexes[bucket]
            self.counts[j, label] += 1
            self.token_totals[j] += 1
            squares[j] = np.float32(DECAY) * squares[j] + squared_norm
            step = rate / np.sqrt(squares[j] + np.float32(DAMPING))
            for k in range(0, n_classes, LANES):
                store(self.scores, (j, k), load(self.scores, j, k) + step * load(errors, index, k))
        self.class_totals[label] += row.n_tokens

    @kernel
    def prune_rare_tokens(self) -> None:
        """Halve all counts, and remove the tokens whose total falls below 1."""
        counts, scores, squares, n_retained = self.counts, self.scores, self.squared_gradients, 0
        for j in range(self.n_tokens):
            if self.token_totals[j] >= 2:
                self.hashes[n_retained], squares[n_retained] = self.hashes[j], squares[j]
                self.token_totals[n_retained] = self.token_totals[j] / 2
                for k in range(len(self.bayes_logits)):
                    counts[n_retained, k], scores[n_retained, k] = counts[j, k] / 2, scores[j, k]
                n_retained += 1
        for j in range(n_retained, self.n_tokens):
            self.token_totals[j] = squares[j] = 0
            for k in range(len(self.bayes_logits)):
                counts[j, k] = scores[j, k] = 0
        for k in range(len(self.bayes_logits)):
            self.class_totals[k] /= 2
        self.n_tokens, self.is_index_current = n_retained, False
