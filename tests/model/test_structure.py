import bnode_stan as bnode
from bnode_stan.model.expressions import Name, names, shape


def test_an_expression_varies_along_every_dimension_of_its_names():
    dimensions = {"contacts": ("age", "other"), "ill": ("time", "other")}
    assert shape(Name("contacts") * Name("ill") / Name("size"), dimensions) == ("age", "other", "time")
    assert shape(Name("size") + 1, dimensions) == ()


def test_weekdays_are_a_step_between_the_signal_and_the_family():
    seen = bnode.epidemic("cases").system.observations["cases"]
    ((step, factor),) = seen.reporting
    assert (step, seen.signal) == ("weekdays", Name("incidence(-> I)"))
    assert "cases_weekday_sin1" in names(factor)
    assert seen.arguments["mean"] == seen.signal * factor
