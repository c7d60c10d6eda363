"""Texts, and the trees or refusals that they give."""

import math
import operator
import time

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_ndc._errors import Refused
from pymc_ndc._text.parser import FUNCTIONS, MAX_DEPTH, MAX_LENGTH, parse
from pymc_ndc._text.tokens import ALIASES, INFIX
from pymc_ndc._text.tree import And, Call, Name, Not, Number, Or, Relation

SCALARS = "a,b,c,x,g,x:z,x|g,1|ID_sigma,I(x ** 2),log(x),scale(x):g,sub::b,salt and pepper"
VARIABLES = {
    name: [] for name in [*SCALARS.split(","), "Sepal.Length", "mean", "note", "é", "年齢"]
}
VARIABLES |= {
    "beta": [pd.Index(["dose", "age", "mother's age"])],
    "mu": [pd.Index(["a", "b"]), pd.Index(["u", "v", "w"])],
    "Days|Subject": [pd.Index(["308", "309"])],
    "C(dose)": [pd.Index(["1.0", "2.0"])],
    "rate": [pd.Index(["<5", "18-24", "(0, 5]", "(0, 5"])],
}


def shown(node):
    match node:
        case Number(value):
            return f"{value:g}"
        case Name(name, positions):
            return name if positions is None else f"{name}@{positions.tolist()}"
        case Call(head, parts):
            pass
        case Relation(head, left, right):
            parts = left, right
        case And(parts) | Or(parts):
            head = type(node).__name__
        case Not(term):
            head, parts = "Not", [term]
    return f"{head}({'; '.join(map(shown, parts))})"


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("beta[dose] == beta[age]", "=(beta@0; beta@1)"),
        ("-0.1 <= b ≤ .1", "And(<=(neg(0.1); b); <=(b; 0.1))"),
        ("a ≠ 1e−3 OR b≥0 && NoT c=0", "Or(!=(a; 0.001); And(>=(b; 0); Not(=(c; 0))))"),
        ("(a>0||b>0)&((a+b)*c=1)", "And(Or(>(a; 0); >(b; 0)); =(mul(add(a; b); c); 1))"),
        ("a\xa0−\u20092 × b", "sub(a; mul(2; b))"),
        ("-a^-b**c", "neg(pow(a; neg(pow(b; c))))"),
        ("plogis(a) / Phi (pi) + asin(+b)", "add(div(expit(a); invprobit(3.14159)); arcsin(b))"),
        ("max(mean, mean(mu[:, v]))", "max(mean; mean(mu@[1, 4]))"),
        ("sum(mu[b] - beta[:])", "sum(sub(mu@[3, 4, 5]; beta))"),
        ("x|g > 0|1|ID_sigma<x|g<1", "Or(>(x|g; 0); And(<(1|ID_sigma; x|g); <(x|g; 1)))"),
        ("0<x | g>0", "Or(<(0; x); >(g; 0))"),
        ("x:z*x = I(x ** 2)", "=(mul(x:z; x); I(x ** 2))"),
        ("log(x) = log(`x`) + log(x + 1)", "=(log(x); add(log(x); log(add(x; 1))))"),
        ("scale(x):g-sub::b/Sepal.Length", "sub(scale(x):g; div(sub::b; Sepal.Length))"),
        ("salt and pepper > 0 and not note > 0", "And(>(salt and pepper; 0); Not(>(note; 0)))"),
        ("e\u0301<年齢", "<(é; 年齢)"),
        ("Days|Subject[309] = C(dose)[2]", "=(Days|Subject@1; C(dose)@1)"),
        ("rate[<5]<rate[18–24]-rate[(0, 5]]", "<(rate@0; sub(rate@1; rate@2))"),
        ("beta[mother’s age] + beta['age']", "add(beta@2; beta@1)"),
        ("`beta`[age] + `beta[age]` * beta[`age`]", "add(beta@1; mul(beta@1; beta@1))"),
    ],
)
def test_trees(text, tree):
    assert shown(parse(text, VARIABLES)) == tree


def test_a_name_beats_a_function_and_a_constant():
    assert isinstance(parse("log(x) = 0", VARIABLES).left, Name)
    assert isinstance(parse("log(`x`) = 0", VARIABLES).left, Call)
    assert parse("pi > 0", {"pi": []}).left == Name("pi", None, "pi")
    assert parse("pi", {}) == Number(math.pi, "pi")


def test_each_node_has_its_span():
    tree = parse("  (a + b) * 2 < mu[a] < (c) ", VARIABLES)
    assert tree.text == "(a + b) * 2 < mu[a] < (c)"
    assert [term.text for term in tree.terms] == ["(a + b) * 2 < mu[a]", "mu[a] < (c)"]
    assert tree.terms[0].left.arguments[0].text == "a + b"
    assert len({tree, parse(tree.text, VARIABLES)}) == 1


@pytest.mark.parametrize("alias", ALIASES)
def test_aliases(alias):
    assert parse(f"{alias}(a)", VARIABLES).function in FUNCTIONS


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("", 1, "ends where"),
        ("a >", 4, "ends where"),
        ("a = betta[age]", 5, "'betta' is not a variable.*nearest is 'beta'"),
        ("1|ID_sigm > 0", 1, r"nearest is '1\|ID_sigma'"),
        ("x:zz > 0", 1, "nearest is 'x:z'"),
        ("`Sepal Length` > 0", 2, "nearest is 'Sepal.Length'"),
        ("beta[dos] > 0", 6, "nearest is 'dose'"),
        ("rate[(0, 6]] > 0", 6, r"nearest is '\(0, 5\]?'"),
        ("mu[a, vv]", 7, "dimension 2. The nearest is 'v'"),
        ("mu[v]", 4, r"write mu\[:, v\]"),
        ("mu[a, v, w]", 8, "too many labels"),
        ("Days|Subject[0]", 14, "never a position"),
        ("a[0]", 2, "scalar"),
        ("beta[dose", 5, "never closed"),
        ("`a > 0", 1, "never closed"),
        ("exp(a", 4, "never closed"),
        ("a)", 2, "never opened"),
        ("sqr(a)", 1, "not a function. The nearest is 'sqrt'"),
        ("I(x**2)", 1, r"nearest name is 'I\(x \*\* 2\)'"),
        ("exp a", 1, "is a function"),
        ("min(a)", 1, "2 arguments"),
        ("mean(a)", 6, "takes a vector"),
        ("beta = C(dose)", 8, "shape"),
        ("a b", 3, "Expected an operator"),
        ("2a", 2, r"Write \*"),
        ("a => b", 4, "Expected a name"),
        ("a = 0,5", 6, "comma"),
        ("a < 1e999", 5, "finite"),
        ("(a > 0) + 1", 1, "is a statement"),
        ("(a > 0) = (b > 0)", 1, "is a statement"),
        ("a and b", 1, "is a quantity"),
        ("not a", 5, "is a quantity"),
        ("print('a')", 1, "not a function"),
    ],
)
def test_mistakes(text, column, words):
    with pytest.raises(Refused, match=f"At column {column}: .*{words}") as caught:
        parse(text, VARIABLES)
    line, caret = str(caught.value).split("\n")[1:]
    assert (line[4:], caret[4:]) == (text, " " * (column - 1) + "^")


@pytest.mark.parametrize(
    ("names", "text", "cures"),
    [
        (["a", "b", "a-b"], "a-b = 0", ["`a-b` = 0", "`a`-`b` = 0", "a - b = 0", " a-b "]),
        (["a", "1"], "a = 1", ["a = `1`", "a = 1e0", "a = 1.0", "a = 10", "1"]),
        (["a", "c", "a-b", "b-c"], "a-b-c", ["`a-b`-c", "a-`b-c`", "a-b = 0"]),
        (["a", "not a"], "not a > 0", ["`not a` > 0", "not `a` > 0"]),
        (["v[0]"], "v[0] > 0", ["`v[0]` > 0", "`v`[0] > 0", "v[1] > 0"]),
    ],
)
def test_two_readings_are_refused(names, text, cures):
    variables = {name: [] for name in names} | {"v": [pd.RangeIndex(2)]}
    with pytest.raises(Refused, match=r"two ways.*backticks"):
        parse(text, variables)
    for cure in cures:
        parse(cure, variables)


@pytest.mark.parametrize(
    "text",
    [
        "a" * (MAX_LENGTH + 1),
        *(run * 900 + "a" for run in ["+", "-", "not ", "a+", "a^", "(", "exp("]),
        "(" * MAX_DEPTH + "a" + ")" * MAX_DEPTH,
    ],
    ids=lambda text: text[:6],
)
def test_limits(text):
    with pytest.raises(Refused, match="limit") as caught:
        parse(text, VARIABLES)
    assert len(str(caught.value)) < 400


def test_long_texts_on_large_models():
    variables = {f"variable {i}": [] for i in range(1000)}
    variables["mu"] = [pd.Index([f"level {i}" for i in range(100_000)])]
    started = time.process_time()
    assert len(parse(" < ".join(f"mu[level {i}]" for i in range(200)), variables).terms) == 199
    parse(" + ".join(f"variable {i}" for i in range(MAX_DEPTH - 1)) + " = 0", variables)
    with pytest.raises(Refused, match="nearest is 'level 54321'"):
        parse("mu[levle 54321]", variables)
    with pytest.raises(Refused, match="nearest is 'variable 765'"):
        parse("varaible 765 = 0", variables)
    # It takes about a second, and anything quadratic would take minutes.
    assert time.process_time() - started < 10


VALUES = {"a": 1.25, "b": 0.75, "c": 2.0}
ARITHMETIC = st.recursive(
    st.sampled_from([*VALUES, "0.5", "3.", "1e-1"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", " * ", "/", "**", " - "]), inner).map("".join),
        st.tuples(st.sampled_from(["-{}", "+{}", "({})"]), inner).map(lambda x: x[0].format(x[1])),
    ),
    max_leaves=8,
)


def value_of(node):
    if isinstance(node, Call):
        function = getattr(operator, node.function.replace("div", "truediv"))
        return function(*map(value_of, node.arguments))
    return VALUES[node.name] if isinstance(node, Name) else node.value


@settings(max_examples=300)
@given(ARITHMETIC)
def test_arithmetic_has_pythons_precedence(text):
    tree = parse(text, VARIABLES)
    try:
        expected = eval(text, dict(VALUES))
    except ArithmeticError:
        return
    assert repr(value_of(tree)) == repr(expected)


PIECES = [*VARIABLES, *INFIX, *"()[]`'\": .,0123e", "exp(", "min(", "not", "beta[", "mu[a", "dose]"]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=10).map("".join))
def test_any_text_gives_a_tree_or_a_refusal(text):
    try:
        assert parse(text, VARIABLES).text in text
    except Refused as error:
        assert str(error).startswith("At column") and str(error).endswith("^")
