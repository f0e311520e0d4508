"""Repairs of what goes into a loss."""

import ast

from rnnguard.algebra.axes import factors, size_of
from rnnguard.algebra.events import LossCall
from rnnguard.algebra.sizes import all_equal, equal, product
from rnnguard.rules.edits import Edits, Source, Unclear, integer, repair, require


def _sides(loss: LossCall) -> tuple[Source, ast.expr, ast.expr]:
    """With the expressions for the prediction and the target."""
    source = Source(loss.site)
    if isinstance(node := source.node, ast.BinOp) and loss.handwritten:
        return (source, node.right, node.left) if loss.is_target_first else (source, node.left, node.right)
    require(not loss.handwritten)
    return source, source.argument(0, "input"), source.argument(1, "target")


@repair
def classes_second(loss: LossCall) -> Edits:
    """Unlike flattening both sides, this keeps the shape of an unreduced loss, and PyTorch's check of the target."""
    source, logits, target = _sides(loss)
    shape, due = loss.input.shape, loss.target.shape
    move = ".movedim(-1, 1)"
    if loss.has_soft_targets:
        return *source.append(logits, move), *source.append(target, move)
    if len(due) == 1 and equal(due[0], product(shape[:-1])):
        return source.append(logits, f".flatten(0, {loss.input.rank - 2})")
    require(all_equal(due, shape[:-1]))
    return source.append(logits, move)


@repair
def target_in_the_other_order(loss: LossCall) -> Edits:
    source, _, target = _sides(loss)
    ours, theirs = loss.rows
    require(loss.is_reduced and not loss.handwritten)  # or later code relies on the order of the rows
    require(not any(axis.ragged for dim in (*ours, *theirs) for axis in dim))
    # What lies before the two exchanged axes is not known where the target is flattened, so there must be nothing.
    require(len(factors(ours[:1])) == len(factors(theirs[:1])) == 2 and len(factors(theirs)) <= 3)
    require(len(factors(theirs)) == 2 or equal(size_of(ours[-1]), size_of(theirs[-1])))
    return _transposed_before_flattening(source, source.assigned(target))


def _transposed_before_flattening(source: Source, flat: ast.expr) -> Edits:
    match flat:
        case ast.Call(func=ast.Attribute(value=inner, attr="to" | "long" | "float" | "cuda" | "contiguous")):
            return _transposed_before_flattening(source, source.assigned(inner))
        case ast.Call(func=ast.Attribute(attr="flatten") as method, args=args) if not args or integer(args[0]) == 0:
            return source.rename_method(method, "transpose(0, 1).flatten")
        case ast.Call(func=ast.Attribute(value=inner, attr="view" | "reshape") as method):
            require(ast.unparse(inner) not in ("torch", "np"))
            return source.rename_method(method, "transpose(0, 1).reshape")
    raise Unclear


@repair
def time_first(loss: LossCall) -> Edits:
    source = Source(loss.site)
    return source.append(source.argument(0, "log_probs"), ".transpose(0, 1)")


@repair
def without_last_axis(loss: LossCall) -> Edits:
    """One side has a last axis of size 1 that the other lacks."""
    source, prediction, target = _sides(loss)
    ours, theirs = (tuple(map(size_of, rows)) for rows in loss.rows)
    require(loss.is_reduced and ours and theirs)  # a bare `.squeeze()` may have dropped a batch of one
    if loss.kind == "pointwise" and all_equal(ours, (*theirs, 1)):
        return source.append(prediction, ".squeeze(-1)")
    require(all_equal(theirs, (*ours, 1)))
    return source.append(target, ".squeeze(-1)")
