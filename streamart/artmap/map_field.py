"""The map field from nodes to classes (Kamio et al., Eqs. 3, 7 and 11)."""

from collections.abc import Iterator
from typing import override

import numpy as np

from streamart.jit import Array, State, array, kernel, scalar

NO_INDEX = -1


@kernel
def move_element(values: Array, old: int, new: int, fill: int) -> None:
    values[new], values[old] = values[old], fill


class MapField(State):
    """A linked list per node, with one *link* and map weight W for each class that it has seen.

    All other classes have `default_weights`. A class is *explicit* in a node while its weight is at
    least `vigilance`. A *single-class* node has one explicit class, and its weights stop decaying,
    since an implicit class's weight is unused.
    """

    vigilance: float = scalar(1.0, saved=False)
    learning_rate: float = scalar(1.0, saved=False)

    labels: Array = array(np.int64, "nodes", fill=NO_INDEX, index_bound="n_classes")
    is_single_class: Array = array(np.int64, "nodes")
    default_weights: Array = array(np.float64, "nodes")
    first_link: Array = array(np.int64, "nodes", fill=NO_INDEX, index_bound="n_links")
    class_node_counts: Array = array(np.int64, "classes", saved=False)

    n_links: int = scalar(0, upper_bound="links")  # including the free list
    n_free_links: int = scalar(0, upper_bound="n_links")
    first_free_link: int = scalar(NO_INDEX)
    next_link: Array = array(np.int64, "links", fill=NO_INDEX, index_bound="n_links")
    link_labels: Array = array(np.int64, "links", index_bound="n_classes")
    link_weights: Array = array(np.float64, "links")

    @override
    def validate_restored_state(self) -> None:
        """Check the linked lists, and rebuild `class_node_counts`."""
        links = np.hstack([self.first_link, self.next_link[: self.n_links], self.first_free_link])
        if not np.array_equal(np.sort(links[links != NO_INDEX]), np.arange(self.n_links)):
            raise ValueError(f"the map field's {self.n_links} links do not form linked lists")
        n_free = sum(1 for _ in self.iter_links(self.first_free_link))
        if self.n_free_links != n_free:
            raise ValueError(f"n_free_links is {self.n_free_links}, expected {n_free}")
        np.add.at(self.class_node_counts, self.labels[self.labels >= 0], 1)

    def iter_links(self, link: int) -> Iterator[int]:
        while link != NO_INDEX:
            yield link
            link = self.next_link[link]

    @kernel(inline=True)
    def find_link(self, j: int, label: int) -> int:
        """Return the link from node `j` to `label`, or NO_INDEX."""
        link: int = self.first_link[j]
        while link != NO_INDEX and self.link_labels[link] != label:
            link = self.next_link[link]
        return link

    @kernel
    def add_link(self, j: int, label: int) -> int:
        """Link node `j` to a class that it has not seen, and return the link."""
        link = self.first_free_link
        if link == NO_INDEX:
            link = self.n_links
            self.n_links += 1
        else:
            self.first_free_link = self.next_link[link]
            self.n_free_links -= 1
        self.link_labels[link], self.link_weights[link] = label, self.default_weights[j]
        self.next_link[link], self.first_link[j] = self.first_link[j], link
        return link

    @kernel
    def release_node(self, j: int) -> None:
        """Move the links of node `j` to the free list, and clear its class."""
        while self.first_link[j] != NO_INDEX:
            link = self.first_link[j]
            self.first_link[j] = self.next_link[link]
            self.next_link[link] = self.first_free_link
            self.first_free_link = link
            self.n_free_links += 1
        if self.labels[j] != NO_INDEX:
            self.class_node_counts[self.labels[j]] -= 1
        self.labels[j], self.is_single_class[j] = NO_INDEX, 0

    @kernel
    def initialize_node(self, j: int, label: int) -> int:
        """Reset all map weights of node `j` to 1, and return its only link, to `label`."""
        self.release_node(j)
        self.class_node_counts[label] += 1
        self.labels[j], self.default_weights[j] = label, 1.0
        return self.add_link(j, label)

    @kernel
    def move_node(self, old: int, new: int) -> None:
        move_element(self.labels, old, new, NO_INDEX)
        move_element(self.first_link, old, new, NO_INDEX)
        move_element(self.is_single_class, old, new, 0)
        move_element(self.default_weights, old, new, 0)

    @kernel
    def move_link(self, j: int, previous: int, old: int, limit: int) -> int:
        """Move node `j`'s link `old`, which follows `previous`, to a free index below `limit`.

        Return that index. The caller must then discard the free list and all links from `limit`.
        """
        while self.first_free_link >= limit:
            self.first_free_link = self.next_link[self.first_free_link]
        new, self.first_free_link = self.first_free_link, self.next_link[self.first_free_link]
        self.next_link[new], self.link_labels[new] = self.next_link[old], self.link_labels[old]
        self.link_weights[new] = self.link_weights[old]
        if previous == NO_INDEX:
            self.first_link[j] = new
        else:
            self.next_link[previous] = new
        return new

    @kernel(inline=True)
    def accepts_label(self, j: int, label: int) -> bool:
        """Return whether `label` is explicit in node `j`."""
        if self.is_single_class[j]:
            return bool(self.labels[j] == label)
        link = self.find_link(j, label)
        weight = self.default_weights[j] if link == NO_INDEX else self.link_weights[link]
        return bool(weight >= self.vigilance)

    @kernel
    def update_weights(self, j: int, label: int, weight: float) -> None:
        """Decay node `j`'s weights for all classes but `label`, and update its class."""
        decay = (1 - self.learning_rate) ** weight
        self.default_weights[j] *= decay
        n_explicit, best_class, max_weight = 0, label, 0.0
        link = self.first_link[j]
        while link != NO_INDEX:
            k = self.link_labels[link]
            if k != label:
                self.link_weights[link] *= decay
            w = self.link_weights[link]
            n_explicit += w >= self.vigilance
            if w > max_weight or (w == max_weight and k < best_class):
                best_class, max_weight = k, w
            link = self.next_link[link]
        self.class_node_counts[self.labels[j]] -= 1
        self.class_node_counts[best_class] += 1
        self.labels[j] = best_class
        self.is_single_class[j] = n_explicit == 1 and self.default_weights[j] < self.vigilance
