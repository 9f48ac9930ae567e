from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import decay

import bnode_stan as bnode
from bnode_stan.model.expressions import Call, Name, Number
from bnode_stan.model.parsing import Scope, parse

NETWORK = {"net": {"inputs": ["y"], "outputs": 2}}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"equations": {"y": "-kk * y"}}, r'equations.y.*unknown name "kk". Did you mean "k"'),
        ({"equations": {"y": "y ^ 2"}}, r"\*\*"),
        ({"equations": {"y": "2 y"}}, "not an expression"),
        ({"equations": {"y": "ln(y)"}}, 'unknown function "ln"'),
        ({"equations": {"y": "exp(y, 2)"}}, "takes 1"),
        ({"equations": {"y": "y / (1 - 1) + 1 / 0"}}, "no finite value"),
        ({"equations": {"y": "y # + k"}}, "comment"),
        ({"equations": {"y": "k * (t > 3)"}}, "use a covariate"),
        ({"equations": {"y": "incidence(y)"}}, r"under \[observe\]"),
        ({"equations": {"y": 1, "z": 1}}, '"z" has no initial value'),
        ({"equations": {}}, '"y" has no flow and no equation'),
        ({"flows": {"y ->": "k"}}, '"y" also has flows'),
        ({"equations": {}, "flows": {"y to z": 1}}, "S -> I"),
        ({"equations": {}, "flows": {"y ->": 1, "y->": 2}}, "twice"),
        ({"initial": {"y": "y + 1"}}, "a state"),
        ({"initial": {}}, "no states"),
        ({"parameters": {"k": "norml(0, 1)"}}, 'Did you mean "normal"'),
        ({"parameters": {"k": "normal(0)"}}, r"normal\(mean, sd\)"),
        ({"parameters": {"k": "normal(y, 1)"}}, "only numbers and constants"),
        ({"parameters": {"k": "normal(0, -1)"}}, "sd of normal must be positive"),
        ({"parameters": {"k": "uniform(2, 1)"}}, "no room"),
        ({"parameters": {"t": "normal(0, 1)"}}, '"t" cannot name'),
        ({"constants": {"k": 1}}, "names both"),
        ({"constants": {"c": float("nan")}}, "constants.c"),
        ({"observe": {"y": "gauss(y, 1)"}}, "unknown family"),
        ({"observe": {"y": "normal(y)"}}, r"normal\(mean, sd\)"),
        ({"observe": {"y": "normal(y, 0)"}}, "sd must be above 0"),
        ({"observe": {"y": "binomial(y, 0.5)"}}, "constants and covariates"),
        ({"observe": {"y": "poisson(incidence(S, I))"}}, "matches no flow"),
        ({"networks": NETWORK, "equations": {"y": "net"}}, "several outputs"),
        ({"networks": NETWORK, "equations": {"y": "net[2]"}}, "count from 0"),
        ({"networks": {"net": {"inputs": ["net"]}}}, "cannot read a network"),
        (
            {"networks": {"net": {"inputs": ["y"], "hiden": [2]}}},
            r'"networks.net.hiden". Did you mean "hidden"',
        ),
        ({"networks": {"net": {"inputs": ["y"], "hidden": [0]}}}, "networks.net.hidden"),
        ({"networks": {"net": {"hidden": [2]}}}, 'needs the key "inputs"'),
        ({"networks": {"net": {"inputs": ["y"], "hidden": [1000, 1000]}}}, "the limit is 100,000"),
        ({"networks": {"net": {"inputs": ["y"], "outputs": 10**12}}}, "the limit is 100,000"),
        ({"derived": {"a": "b", "b": "a"}}, "depend on each other"),
        ({"equation": {}}, 'Did you mean "equations"'),
        ({"solver": "euler"}, "rk45"),
        ({"temperature": 0}, "temperature"),
        ({"process_noise": -1}, "above 0"),
        ({"per_series": ["q"]}, 'per_series names "q"'),
        ({"scales": {"sprad(y)": 1}}, "unknown scale"),
        ({"neural_ode": {"states": ["x"]}}, "whole field"),
    ],
)
def test_a_bad_model_is_refused_by_name(keys, message):
    with pytest.raises(bnode.InputError, match=message):
        decay(**keys).simulate([0, 1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"initial": [1]}, "1 values for 2 states"),
        ({"initial": [1, 0], "constraint": "positive"}, "initial for b.*above 0"),
        ({"initial": [0.5, 1], "constraint": "logit"}, "between 0 and 1"),
        ({"noise": 0}, "above 0"),
        ({"unobserved": ["c"]}, 'unobserved names "c"'),
        ({"constraint": "convex"}, "simplex"),
        ({"flows": ["a -> b"]}, "simplex"),
    ],
)
def test_a_bad_neural_ode_is_refused_by_name(keys, message):
    with pytest.raises(bnode.InputError, match=message):
        bnode.neural_ode(["a", "b"], **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {"equations": {"y": "(" * 5000 + "y" + ")" * 5000}},
        {"equations": {"y": "-" * 5000 + "y"}},
        {"equations": {"y": "y" + "+y" * 4000}},
        {"equations": {"y": "9**9**9**9"}},
        {"equations": {"y": "9" * 9000}},
        {"derived": {"d0": "y"} | {f"d{n + 1}": f"d{n} * d{n}" for n in range(200)}},
        {"derived": {"d0": "y"} | {f"d{n + 1}": f"sin(d{n})" for n in range(3000)}},
    ],
)
def test_a_model_past_the_limits_is_refused(keys):
    with pytest.raises(bnode.InputError):
        decay(**keys)


def test_an_expression_is_never_run(tmp_path):
    marker = tmp_path / "ran"
    for text in (f"open({str(marker)!r}, 'w')", f"__import__('pathlib').Path({str(marker)!r}).touch()"):
        with pytest.raises(bnode.InputError):
            decay(equations={"y": text})
    assert not marker.exists()


FRAGMENTS = st.sampled_from(
    [*"xy()[]+-*/,.:;'\"=<{}\\ \n01e_", "**", "exp", "lambda", "if", "import", "\0", "é"]
)


@settings(max_examples=1000, derandomize=True, database=None)
@given(st.one_of(st.text(max_size=30), st.lists(FRAGMENTS, max_size=12).map("".join)))
def test_random_text_is_parsed_or_refused(text):
    try:
        tree = parse(text, Scope({"x": Name("x"), "y": Name("y")}))
    except bnode.InputError:
        return
    assert isinstance(tree, Number | Name | Call)


FILE = """\
# a comment
[parameters]
k = "lognormal(-0.7, 0.5)"
[initial]
y = 10
[equations]
y = "-k * y"
[observe]
y = "normal(y, 0.3)"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_gives_the_same_model_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "m.toml").write_text(FILE.replace("a comment", "décroissance"), encoding, newline=newline)
    assert bnode.Model.from_toml(tmp_path / "m.toml").stan_code() == decay().stan_code()


def test_a_broken_file_is_refused_with_its_line(tmp_path):
    (tmp_path / "m.toml").write_text(FILE.replace('"-k * y"', "-k * y"))
    with pytest.raises(bnode.InputError, match=r"m.toml is not valid TOML.*line 7"):
        bnode.Model.from_toml(tmp_path / "m.toml")


SETTINGS = ["t0 = -3", "temperature = 10", "window = 4", 'window = "3 * dt"', 'solver = "bdf"', "step = 0.1"]
SETTINGS += ["process_noise = true", "process_noise = 0.1", 'per_series = ["k"]', 'covariates = ["u"]']


@pytest.mark.parametrize(
    "table", ["constants", "parameters", "initial", "equations", "observe", "derived", "scales"]
)
def test_a_setting_under_the_wrong_table_is_refused_with_its_place(tmp_path, table):
    text = FILE if f"[{table}]" in FILE else f"{FILE}[{table}]\n"
    for line in SETTINGS:
        (tmp_path / "m.toml").write_text(text.replace(f"[{table}]\n", f"[{table}]\n{line}\n"))
        with pytest.raises(
            bnode.InputError, match=rf"Move {line.split()[0]} from under \[{table}\] to the top"
        ):
            bnode.Model.from_toml(tmp_path / "m.toml")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[neural_ode]\nstates = ["a"]\nt0 = 0', r"t0 from under \[neural_ode\] to the top"),
        ('[neural_ode]\nstates = ["a"]\n[constants]\nprior_scale = 2', r"prior_scale .* to \[neural_ode\]"),
        (FILE + '[networks.f]\ninputs = ["y"]\nprocess_noise = false', r"under \[networks.f\] to the top"),
        (
            FILE + "[process_noise]\nstep = 1\ntemperature = 2",
            r"Move temperature from under \[process_noise\]",
        ),
    ],
)
def test_a_setting_in_the_wrong_section_is_refused_with_its_place(tmp_path, text, advice):
    (tmp_path / "m.toml").write_text(text)
    with pytest.raises(bnode.InputError, match=advice):
        bnode.Model.from_toml(tmp_path / "m.toml")


def test_a_name_that_the_model_uses_may_be_a_settings_too(tmp_path):
    own = decay(
        constants={"t0": 3},
        derived={"step": "inv_logit(t - t0)"},
        observe={"temperature": "normal(y, 1)", "window": "normal(y, 1)"},
    )
    for model in (
        own,
        bnode.Model.from_toml(Path(__file__).parents[2] / "examples/school.toml").fix({"process_noise": 0.1}),
    ):
        (tmp_path / "m.toml").write_text(model.to_toml())
        assert bnode.Model.from_toml(tmp_path / "m.toml") == model


@pytest.mark.parametrize(
    ("plain", "pasted", "advice"),
    [
        ('"-k * y"', '"–k * y"', "en dash. Type - in"),
        ('"-k * y"', '"0 — k * y"', "em dash. Type - in"),
        ('"-k * y"', '"0 ‑ k * y"', "non-breaking hyphen"),
        ('"-k * y"', '"-k × y"', r"multiplication sign. Type \* in"),
        ('"-k * y"', '"-k·y"', r"middle dot. Type \* in"),
        ('"-k * y"', '"-k * y²"', r"superscript two. Type \*\*2"),
        ('"-k * y"', '"-k * \u200by"', "zero width space. Delete it"),
        ('"-k * y"', "“-k * y”", 'line 7.*quotation mark. Type " in'),
        ("y = 10", "y = –10", "line 5.*en dash"),
        ('[equations]\ny = "-k * y"', '[flows]\n"y –>" = "k * y"', "en dash"),
    ],
)
def test_a_sign_from_a_word_processor_is_named(tmp_path, plain, pasted, advice):
    (tmp_path / "m.toml").write_text(FILE.replace(plain, pasted), encoding="utf-8")
    with pytest.raises(bnode.InputError, match=advice):
        bnode.Model.from_toml(tmp_path / "m.toml")


def test_any_parameter_can_be_fixed_even_one_that_the_model_added():
    model = bnode.neural_ode(["a"]).fix({"a_noise": 0.5})
    assert list(model.system.parameters) == ["a_initial"]
    with pytest.raises(bnode.InputError, match='Did you mean "a_initial"'):
        model.fix({"a_init": 1})
