"""Arithmetic on numbers only, with bounded work."""

import ast
import math
import operator
import unicodedata
from collections.abc import Callable
from typing import Any

from langchain_core.tools import ToolException, tool
from simpleeval import InvalidExpression, SimpleEval

_LONGEST = 500
_MOST_BITS = 10_000  # This is about 3,000 digits.
# `^` is replaced in the text: as an operator it would keep XOR's low precedence.
_SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "²": "**2", "³": "**3", "π": "pi"})
_NODES = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Constant)


def _bounded(operation: Callable[..., Any]) -> Callable[..., Any]:
    def bounded(*numbers: Any) -> Any:
        result = operation(*numbers)
        if isinstance(result, int) and result.bit_length() > _MOST_BITS:
            raise OverflowError
        return result

    return bounded


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log2(abs(base)) > _MOST_BITS:
        raise OverflowError
    return base**exponent


def _factorial(number: int) -> int:
    if number > 1000:
        raise OverflowError
    return math.factorial(number)


def _round(number: float, digits: int = 0) -> float:
    return round(number, max(-_LONGEST, min(digits, _LONGEST)))


_OPERATORS: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _bounded(operator.mul),
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FROM_MATH = "sqrt exp log log2 log10 sin cos tan asin acos atan floor ceil radians degrees gcd"
_FUNCTIONS = {
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
    **{"abs": abs, "min": min, "max": max, "ln": math.log},
    **{"pow": _power, "round": _round, "factorial": _factorial},
}


@tool
def calculator(expression: str) -> str:
    """Evaluate arithmetic, such as (2+3)^2/sqrt(7)."""
    try:
        return _evaluate(expression)
    except ZeroDivisionError:
        raise ToolException("Error: division by zero.") from None
    except OverflowError:
        raise ToolException("Error: the result is too large.") from None
    except (InvalidExpression, SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        raise ToolException(
            f"Error: give at most {_LONGEST} characters of real numbers, + - * / // % ^, brackets, "
            f"pi, e and {', '.join(_FUNCTIONS)}."
        ) from None


calculator.handle_tool_error = True


def _evaluate(expression: str) -> str:
    if len(expression) > _LONGEST:
        raise ValueError
    # Signs are replaced both before NFKC, which turns ² into 2, and after, as it turns ＾ into ^.
    text = unicodedata.normalize("NFKC", expression.translate(_SIGNS)).translate(_SIGNS)
    tree = ast.parse(text.strip().rstrip("=").strip(), mode="eval")
    for node in ast.walk(tree):
        is_number = not isinstance(node, ast.Constant) or type(node.value) in (int, float)
        if not is_number or not isinstance(node, (*_NODES, ast.operator, ast.unaryop, ast.Load)):
            raise ValueError
    evaluator = SimpleEval(_OPERATORS, _FUNCTIONS, {"pi": math.pi, "e": math.e})
    result = evaluator.eval(text, previously_parsed=tree.body)
    if isinstance(result, int):
        return str(result)
    if not math.isfinite(result):
        raise OverflowError
    return f"{result:.15g}"
