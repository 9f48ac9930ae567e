"""A model's `[flows]`, which may name labels, as in "S[child] -> S[adult]", and the incidences that count them."""

import re
from dataclasses import replace

from bnode_stan.errors import InputError
from bnode_stan.model.builder import Builder
from bnode_stan.model.expressions import Expression, Name, total
from bnode_stan.model.groups import only, placed, union
from bnode_stan.model.parsing import parse, spelling
from bnode_stan.model.schema import Term
from bnode_stan.model.system import Flow


def add_flow(builder: Builder, text: str, term: Term) -> None:
    flow = _grouped(builder, text, term) if builder.groups else _plain(builder, text, term)
    if flow.name in [known.name for known in builder.flows]:
        raise InputError("that flow is given twice. Add the two rates.")
    builder.groups.add(flow.incidence, flow.groups)
    builder.flows.append(flow)


def _plain(builder: Builder, text: str, term: Term) -> Flow:
    return Flow(*builder.flow_ends(text), parse(term, builder.scope()))


def _grouped(builder: Builder, text: str, term: Term) -> Flow:
    """The flow has every group of its two ends, but for those in which they name a label."""
    groups, sides = builder.groups, text.replace("\u2192", "->").split("->")
    if len(sides) != 2 or not any(side.strip() for side in sides):
        return _plain(builder, text, term)  # which says what is wrong
    shift, target = "", sides[1]
    if onward := re.search(r"(\w+)\s*\+\s*1(?=\s*[,\]])", target):
        shift = onward[1] if onward[1] in groups.labels else ""
        target = target.replace(onward[0], shift) if shift else target
    (source, here), (target_name, there) = (
        builder.state_at(side) if side.strip() else (None, {}) for side in (sides[0], target)
    )
    shapes = [groups.shape(end) if end else () for end in (source, target_name)]
    # A label at one end alone holds at the other too.
    labelled = {**there, **here}
    source_at, target_at = (
        tuple((group, own.get(group, labelled[group])) for group in shape if group in labelled)
        for shape, own in zip(shapes, (here, there), strict=True)
    )
    if shift and (shift in labelled or shift not in shapes[0]):
        raise InputError(
            f'to move along {shift}, both ends need all of it, as in "S[{shift}] -> S[{shift} + 1]".'
        )
    if (source, source_at) == (target_name, target_at) and not shift:
        raise InputError('it leads nowhere. Name two labels, or write ageing as "S[age] -> S[age + 1]".')
    shape = tuple(group for group in union(shapes) if group not in labelled)
    rate = parse(term, builder.scope())
    groups.check_within(rate, (*shape, *labelled), "each end of the flow")
    rate = groups.picked(rate, labelled)
    if shift:  # Nobody leaves the last label.
        rate = rate * only(shift, *groups.labels[shift][:-1])
    written = " -> ".join(
        f"{end or ''}[{', '.join(inside)}]" if inside else end or ""
        for end, inside in (
            (source, [label for _, label in source_at]),
            (target_name, [*(label for _, label in target_at), *[f"{shift} + 1"] * bool(shift)]),
        )
    )
    flow = Flow(
        source, target_name, rate, groups=shape, source_at=source_at, target_at=target_at, shift=shift
    )
    return replace(flow, part_of=written.strip()) if labelled or shift else flow


def incidence(builder: Builder, ends: list[str]) -> Expression:
    """The flow between two compartments, or all that enters one from elsewhere."""
    chosen = [
        flow
        for flow in builder.flows
        if flow.source != flow.target
        and ends in ([spelling(str(flow.source)), spelling(str(flow.target))], [spelling(str(flow.target))])
    ]
    if not chosen:
        known = ", ".join(f'"{flow.name}"' for flow in builder.flows) or "none"
        raise InputError(f"incidence({', '.join(ends)}) matches no flow. The model's flows: {known}.")
    if len(ends) == 1 or any(flow.shift for flow in chosen):
        return total(flow.entering(Name(flow.incidence), builder.groups) for flow in chosen)
    return total(placed(Name(flow.incidence), dict(flow.source_at + flow.target_at)) for flow in chosen)
