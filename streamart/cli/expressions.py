"""An evaluator for expressions such as `forest.ARFClassifier(n_models=5)`, without `eval`.

It accepts only literals, classes that the caller allows, calls of such a class or of its
`as_published`, lists and tuples of these, and river's `|` and `+` operators.
"""

import ast
import difflib
import importlib
from collections.abc import Callable, Iterable
from typing import Any

type ClassResolver = Callable[[str], Callable[..., Any]]


def evaluate_expression(text: str, resolve: ClassResolver) -> Any:
    """Return the value of `text`. `resolve` maps a dotted name to a class, or raises."""
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except SyntaxError, RecursionError, MemoryError:
        raise ValueError("expected Name or Name(parameter=value, other='text')") from None
    return _evaluate_node(tree.body, resolve)


def find_public_class(name: str, base: type, package: str = "river") -> type | None:
    """Return the public subclass of `base` with the dotted `name` in `package`, if any."""
    *modules, attribute = name.split(".")
    if any(component.startswith("_") for component in (*modules, attribute)):
        return None
    try:
        cls = getattr(importlib.import_module(".".join([package, *modules])), attribute, None)
    except ImportError:
        return None
    return cls if isinstance(cls, type) and issubclass(cls, base) else None


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a hint with the closest match for `name` in `choices`, or an empty string."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(name.lower(), choices_by_lowercase, n=1)
    return f" Did you mean {choices_by_lowercase[matches[0]]}?" if matches else ""


def _evaluate_node(node: ast.expr, resolve: ClassResolver) -> Any:
    match node:
        case ast.Name() | ast.Attribute():
            return _evaluate_call(ast.Call(node, [], []), resolve)
        case ast.Call():
            return _evaluate_call(node, resolve)
        case ast.BinOp(left, ast.BitOr(), right):
            return _evaluate_node(left, resolve) | _evaluate_node(right, resolve)
        case ast.BinOp(ast.Call() as left, ast.Add(), ast.Call() as right):
            return _evaluate_node(left, resolve) + _evaluate_node(right, resolve)
        case ast.List(items):
            return [_evaluate_node(item, resolve) for item in items]
        case ast.Tuple(items):
            return tuple(_evaluate_node(item, resolve) for item in items)
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(f"{ast.unparse(node)} is neither a literal nor a class") from None


def _evaluate_call(node: ast.Call, resolve: ClassResolver) -> Any:
    name = ast.unparse(node.func)
    if not all(component.isidentifier() for component in name.split(".")):
        raise ValueError(f"{name} is not the name of a class")
    class_name = name.removesuffix(".as_published")
    constructor: Any = resolve(class_name)
    if class_name != name:
        constructor = getattr(constructor, "as_published", None)
        if constructor is None:
            raise ValueError(f"{class_name} has no published form")
    keywords = {}
    for keyword in node.keywords:
        if keyword.arg is None:
            raise ValueError("** is not supported; name each parameter")
        if isinstance(keyword.value, ast.Name) and keyword.value.id.islower():
            text = keyword.value.id
            literal = text.title() if text in ("true", "false", "none") else repr(text)
            raise ValueError(f"write {keyword.arg}={literal}")
        keywords[keyword.arg] = _evaluate_node(keyword.value, resolve)
    return constructor(*(_evaluate_node(argument, resolve) for argument in node.args), **keywords)
