"""Turning the markers of control_flow.py into `If` and `Scan` operators.

Each node goes into the innermost subgraph that holds all of its users. So whatever only one side
of a branch needs is not run for the other. What does not vary with a loop stays outside it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from models_export.onnx.control_flow import DOMAIN

Scope = tuple[tuple[int, str], ...]
"""The way down to a subgraph: for each level, the marker's place and the subgraph's role."""


def nest(model: onnx.ModelProto) -> None:
    """Rewrite a flat model in place."""
    nodes = _Nester(model.graph).build(())
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.graph.ClearField("value_info")
    opsets = [opset for opset in model.opset_import if opset.domain != DOMAIN]
    model.ClearField("opset_import")
    model.opset_import.extend(opsets)


class _Nester:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._nodes = list(graph.node)
        self._types = {
            one.name: one.type for one in (*graph.value_info, *graph.input, *graph.output)
        }
        self._enters = {_read(n, "loop"): n for n in self._nodes if n.op_type == "Enter"}
        self._needed: dict[str, Scope] = {output.name: () for output in graph.output}
        """For each value that is used, the innermost scope that holds all of its users."""
        self._members: dict[Scope, list[int]] = defaultdict(list)

        varying = self._loops_varied_with()
        for place, node in reversed(list(enumerate(self._nodes))):
            scopes = [self._needed[name] for name in node.output if name in self._needed]
            if not scopes or node.op_type == "Enter":
                continue
            scope = _common(scopes)
            while (
                scope and scope[-1][1] == "body" and self._loop(scope[-1][0]) not in varying[place]
            ):
                scope = scope[:-1]
            self._members[scope].insert(0, place)
            for name, role in self._uses(node):
                inner = (*scope, (place, role)) if role else scope
                self._needed[name] = _common([inner, self._needed.get(name, inner)])

    def build(self, scope: Scope) -> list[NodeProto]:
        built = []
        for place in self._members[scope]:
            node = self._nodes[place]
            if node.op_type == "Branch":
                built.append(self._if(scope, place))
            elif node.op_type == "Leave":
                built += self._scan(scope, place)
            else:
                built.append(node)
        return built

    def _loop(self, place: int) -> int:
        return _read(self._nodes[place], "loop")

    def _loops_varied_with(self) -> list[set[int]]:
        of_value: dict[str, set[int]] = defaultdict(set)
        of_node = []
        for node in self._nodes:
            loops = set().union(*(of_value[name] for name in node.input))
            if node.op_type in ("Enter", "Leave"):
                loops ^= {_read(node, "loop")}
            of_node.append(loops)
            of_value |= dict.fromkeys(node.output, loops)
        return of_node

    def _uses(self, node: NodeProto) -> Iterator[tuple[str, str]]:
        """Yield each input that a used output needs, with the subgraph that needs it, if any."""
        if node.op_type == "Branch":
            yield node.input[0], ""
            for role in ("then", "else"):
                yield from ((name, role) for name, _ in self._results(node, role))
        elif node.op_type == "Leave":
            yield from ((name, "") for name in node.input[: -len(node.output)])
            yield from ((name, "body") for name, _ in self._results(node, "body"))
        else:
            yield from ((name, "") for name in node.input)

    def _results(self, node: NodeProto, role: str) -> list[tuple[str, str]]:
        """Pair each of a subgraph's results that is used with the marker's output for it."""
        size = len(node.output)
        names = node.input[1 : 1 + size] if role == "then" else node.input[-size:]
        carried = _read(node, "carried") if role == "body" else 0
        pairs = enumerate(zip(names, node.output, strict=True))
        return [pair for index, pair in pairs if index < carried or pair[1] in self._needed]

    def _subgraph(self, scope: Scope, inputs: Sequence[str] = ()) -> onnx.GraphProto:
        (place, role), nodes, outputs = scope[-1], self.build(scope), []
        own = {name for node in nodes for name in node.output}
        for name, outside in self._results(self._nodes[place], role):
            kind = self._types[name if role == "body" else outside]
            if name in own:
                own.remove(name)
            else:  # A subgraph must make each of its outputs itself, and each only once.
                nodes.append(helper.make_node("Identity", [name], [name := f"{outside}_{role}"]))
            outputs.append(helper.make_value_info(name, kind))
        typed = [helper.make_value_info(name, self._types[name]) for name in inputs]
        return helper.make_graph(nodes, f"{role}_{place}", typed, outputs)

    def _if(self, scope: Scope, place: int) -> NodeProto:
        node = self._nodes[place]
        then, otherwise = (self._subgraph((*scope, (place, role))) for role in ("then", "else"))
        outputs = [outside for _, outside in self._results(node, "then")]
        return helper.make_node(
            "If", node.input[:1], outputs, then_branch=then, else_branch=otherwise
        )

    def _scan(self, scope: Scope, place: int) -> list[NodeProto]:
        node, before = self._nodes[place], []
        carried, scanned = _read(node, "carried"), _read(node, "scanned")
        inputs = list(node.input[: carried + scanned])
        if _read(node, "sliced"):
            first, end = node.input[len(inputs)], f"end_{place}"
            value = numpy_helper.from_array(np.array([2**62]))
            before.append(helper.make_node("Constant", [], [end], value=value))
            for index, whole in enumerate(inputs[carried:], start=carried):
                inputs[index] = f"{whole}_from_{place}"
                before.append(helper.make_node("Slice", [whole, first, end], [inputs[index]]))
        body = self._subgraph((*scope, (place, "body")), self._enters[self._loop(place)].output)
        outputs = [outside for _, outside in self._results(node, "body")]
        return [
            *before,
            helper.make_node("Scan", inputs, outputs, body=body, num_scan_inputs=scanned),
        ]


def _read(node: NodeProto, attribute: str) -> int:
    return helper.get_node_attr_value(node, attribute)


def _common(scopes: Sequence[Scope]) -> Scope:
    shared = takewhile(lambda level: len(set(level)) == 1, zip(*scopes, strict=False))
    return tuple(level[0] for level in shared)
