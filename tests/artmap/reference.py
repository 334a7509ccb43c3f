"""Reference implementations of the three models of Kamio et al., with the paper's symbols.

Each reads its parameters from the model under test, and knows the number of classes in advance.
"""

import numpy as np

TOLERANCE = 1e-10


def find_first_best(scores):
    """Return the first key whose score is within TOLERANCE of the maximum."""
    best = max(scores.values())
    return next(key for key, score in scores.items() if score >= best - TOLERANCE)


def complement_code(a):
    return np.concatenate([a, 1 - a])


def compute_overlap(u, v):
    return np.minimum(u, v).sum()


class Node:
    def __init__(self, n_features, n_classes):
        self.W = np.ones(n_classes + 1)  # The last weight is for unseen classes.
        self.D, self.U, self.c = np.ones(2 * n_features), np.ones(2 * n_features), 0
        self.d, self.u = np.ones((n_classes, 2 * n_features)), np.full(n_classes, 2.0 * n_features)
        self.n, self.z = np.zeros(n_classes), np.zeros(n_classes)
        self.satisfied_eq_15 = False
        self.support_at_last_error = {}


class ReferenceModel:
    def __init__(self, params, n_features, n_classes):
        self.params, self.M, self.K = params, n_features, n_classes
        self.nodes, self.errors = [], []

    def get_explicit_classes(self, node):
        return np.flatnonzero(self.params.map_vigilance <= node.W).tolist()

    def is_single_class(self, node):
        return len(self.get_explicit_classes(node)) == 1

    def compute_choice(self, node, A):
        return compute_overlap(A, node.U) / (self.params.choice + node.U.sum())

    def compute_match(self, node, A):
        return compute_overlap(A, node.D) / self.M

    def compute_activations(self, A):
        """Return a score for each (node index, class) that may be predicted."""
        return {
            (j, int(node.W.argmax())): self.compute_choice(node, A)
            for j, node in enumerate(self.nodes)
            if self.is_single_class(node) or not self.params.single_class_only
        }

    def predict(self, a):
        activations = self.compute_activations(complement_code(a))
        return find_first_best(activations)[1] if activations else None

    def apply_match_tracking(self, rho, match):
        return match + self.params.epsilon

    def on_first_error(self, node, A, k):
        pass

    def add_node(self):
        self.nodes.append(Node(self.M, self.K))
        return self.nodes[-1]

    def learn(self, a, k):
        A = complement_code(a)
        node = self.find_resonant_node(A, k, self.params.vigilance) or self.add_node()
        self.apply_resonance(node, A, k)

    def find_resonant_node(self, A, k, rho, uses_match_tracking=True):
        reset_nodes = []
        self.errors.append(False)
        while True:
            choices = {
                node: self.compute_choice(node, A)
                for node in self.nodes
                if node not in reset_nodes and self.compute_match(node, A) >= rho - TOLERANCE
            }
            if not choices:
                return None
            node = find_first_best(choices)
            if k in self.get_explicit_classes(node):
                return node
            self.errors[-1] = True
            if uses_match_tracking:
                rho = self.apply_match_tracking(rho, self.compute_match(node, A))
                if not reset_nodes:
                    self.on_first_error(node, A, k)
            reset_nodes.append(node)

    def apply_resonance(self, node, A, k):
        node.W[np.arange(self.K + 1) != k] *= 1 - self.params.map_learning_rate
        self.update_node(node, A, k)
        node.c += 1


class FCSR(ReferenceModel):
    def update_node(self, node, A, k):
        beta = self.params.learning_rate if node.c else 1
        node.U = node.D = beta * np.minimum(A, node.D) + (1 - beta) * node.D

    def flatten_weights(self, node):
        low, high = node.D[: self.M], 1 - node.D[self.M :]
        return np.concatenate([low, high])


class ALSLMAP(ReferenceModel):
    def update_node(self, node, A, k):
        rate = 1 / (1 + node.c)
        beta = 1 if self.params.fast_commit and not node.c else self.params.learning_rate
        node.D = rate * A + (1 - rate) * node.D
        node.U = beta * np.minimum(A, node.D) + (1 - beta) * node.U

    def flatten_weights(self, node):
        box = np.minimum(node.U, node.D)
        return np.concatenate([node.D[: self.M], box[: self.M], 1 - box[self.M :]])


class ExplicitImplicit(ReferenceModel):
    is_check_pending = False
    n_generated = n_restarted = 0

    def flatten_weights(self, node):
        return np.append(node.D[: self.M], node.U)

    def compute_choice(self, node, A):
        return compute_overlap(A, node.D) / (self.params.choice + node.U)

    def compute_activations(self, A):
        if self.params.single_class_only:
            return super().compute_activations(A)
        return {
            (j, k): compute_overlap(A, node.d[k]) / (self.params.choice + node.u[k])
            for j, node in enumerate(self.nodes)
            for k in self.get_explicit_classes(node)
            if k < self.K and node.n[k]
        }

    def apply_match_tracking(self, rho, match):
        return rho

    def update_set(self, node, A, k):
        n = node.n[k] = min(node.n[k] + 1, self.params.max_support or np.inf)
        node.d[k] = A / n + (1 - 1 / n) * node.d[k]
        node.u[k] = compute_overlap(A, node.d[k]) / n + (1 - 1 / n) * node.u[k]

    def merge_explicit_sets(self, node):
        n = node.n * (self.params.map_vigilance <= node.W[:-1])
        node.D, node.U = n @ node.d / n.sum(), n @ node.u / n.sum()

    def compute_error_rate(self, t):
        window = self.errors[max(t - self.params.error_window, 0) : max(t, 0)]
        if t < self.params.error_window and not self.params.partial_window:
            return 1
        return sum(window) / max(len(window), 1)

    def is_error_rate_rising(self):
        t = len(self.errors)
        return self.compute_error_rate(t) > self.compute_error_rate(t - self.params.check_interval)

    def update_node(self, node, A, k):
        self.update_set(node, A, k)
        self.merge_explicit_sets(node)
        if len(self.errors) % self.params.check_interval == 0:
            self.is_check_pending = self.is_error_rate_rising()

    def on_first_error(self, node, A, k):
        self.update_set(node, A, k)
        support_since_error = node.c - node.support_at_last_error[k] if node.z[k] else np.inf
        node.z[k] += 1
        node.support_at_last_error[k] = node.c
        if self.should_generate(support_since_error):
            self.generate_node(node, k)
            node.n[k] = node.z[k] = 0
        should_check, self.is_check_pending = self.is_check_pending, False
        if self.is_error_rate_rising() if self.params.check_every_error else should_check:
            self.check_nodes()

    def should_generate(self, support_since_error):
        burst_window = self.params.burst_window
        return burst_window is not None and support_since_error <= burst_window

    def initialize_from_set(self, node, k, d, u):
        node.__init__(self.M, self.K)
        node.d[k], node.u[k], node.n[k], node.c = d, u, 1, 1
        self.merge_explicit_sets(node)

    def generate_node(self, parent, k):
        self.initialize_from_set(self.add_node(), k, parent.d[k], parent.u[k])
        self.n_generated += 1

    def check_nodes(self):
        tau, chi = sum(node.z.sum() for node in self.nodes), self.params.error_share
        for node in list(self.nodes):
            k = node.z.argmax()
            is_satisfied = self.is_single_class(node) and tau > 0 and node.z[k] / tau >= chi
            if is_satisfied and not node.satisfied_eq_15:
                self.generate_node(node, k)
            elif is_satisfied:
                (k,) = self.get_explicit_classes(node)
                self.initialize_from_set(node, k, node.d[k], self.M)
                self.n_restarted += 1
            node.satisfied_eq_15 = is_satisfied
