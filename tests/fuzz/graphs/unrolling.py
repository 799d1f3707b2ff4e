"""Runs the bodies of If, Loop and Scan trip by trip, so that a judge sees each node inside."""

import numpy as np

from .case import attributes_of


class Unrolling:
    """A subclass has `run(nodes, values)`, which gives the values with the nodes' results added."""

    def unroll(self, node, values):
        control = {"If": self.branch, "Loop": self.loop, "Scan": self.scan}[node.op_type]
        return control(values, *(values[name] for name in node.input), **attributes_of(node))

    def call(self, body, values, *arguments):
        given = {port.name: np.asarray(x) for port, x in zip(body.input, arguments, strict=True)}
        values = self.run(body.node, values | given)
        return [values[port.name] for port in body.output]

    def branch(self, values, condition, then_branch, else_branch):
        return self.call(then_branch if condition else else_branch, values)

    def loop(self, values, count, goes_on, *carried, body):
        rows = []
        while len(rows) < count and goes_on:
            goes_on, *results = self.call(body, values, len(rows), goes_on, *carried)
            carried, rows = results[: len(carried)], [*rows, results[len(carried) :]]
        return [*carried, *map(np.stack, zip(*rows, strict=True))]

    def scan(self, values, state, x, body, scan_input_axes, scan_input_directions, scan_output_axes, **_):
        rows = []
        for row in np.moveaxis(x, scan_input_axes[0], 0)[:: -1 if scan_input_directions[0] else 1]:
            state, result = self.call(body, values, state, row)
            rows.append(result)
        return [state, np.stack(rows, scan_output_axes[0])]
