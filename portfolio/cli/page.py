"""Renders an analysis as one HTML page, with no scripts or external resources."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from portfolio.cli.plots import Axis, Plot, add_element, draw_graph
from portfolio.client import Result
from portfolio.client.analysis import format_count, generate_findings

_SNAPSHOT_FRACTIONS = (0, 0.05, 0.12, 0.25, 0.5, 0.8)
_MIN_SECONDS = 1e-5
"""A lower bound, since a logarithmic axis cannot show 0."""


def render_page(title: str, result: Result) -> str:
    analysis, html = result.analysis or {}, Element("html", lang="en")
    head, body = add_element(html, "head"), add_element(html, "body")
    add_element(head, "meta", charset="utf-8")
    add_element(head, "meta", name="viewport", content="width=device-width")
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    add_element(head, "meta", http_equiv="Content-Security-Policy", content=policy)
    add_element(head, "title", title)
    add_element(head, "style", Path(__file__).with_suffix(".css").read_text())
    add_element(body, "h1", title)
    table = add_element(body, "table")
    for topic, text in generate_findings(analysis):
        row = add_element(table, "tr")
        add_element(row, "th", topic)
        add_element(row, "td", text)
    advice = _add_section(body, "Advice", "ul")
    for text in analysis["advice"]:
        list_item = add_element(advice, "li")
        for index, segment in enumerate(text.split("`")):
            add_element(list_item, "code" if index % 2 else "span", segment)
    _plot_race(body, analysis["race"])
    _plot_run_times(body, analysis["run_times"])
    graphs = [
        result.parts[part].document("graph") for part in ("backdoor", "structure") if part in result.parts
    ]
    graph = next(filter(None, graphs), None)
    _plot_structure(body, analysis["structure"], graph)
    if graph:
        _plot_constraint_graph(body, graph)
    return f"<!DOCTYPE html>\n{tostring(html, 'unicode', 'html')}\n"


def _add_section(body: Element, title: str, tag: str = "div") -> Element:
    add_element(body, "h2", title)
    return add_element(body, tag)


def _plot_race(body: Element, race: dict[str, Any]) -> None:
    if not (rows := race["timeline"]):
        return
    caption = "Each engine's time slices, with any winner in green. Other analysis parts ran in the gaps."
    x_axis = Axis("seconds", [end for row in rows for _, end in row["turns"]])
    plot = Plot(_add_section(body, "The race"), caption, x_axis, None, len(rows))
    for index, row in enumerate(rows):
        plot.draw_row(index, row["name"], row["turns"], "won" if row["name"] == race["engine"] else "turn")


def _plot_run_times(body: Element, runs: dict[str, Any] | None) -> None:
    if runs and sum(runs["finished"]) >= 2:
        section = _add_section(body, "Run times")
        _plot_survival_function(section, runs["conflicts"])
        _plot_restart_costs(section, runs)


def _plot_survival_function(section: Element, conflicts: list[int]) -> None:
    run_lengths = sorted(max(conflict_count, 1) for conflict_count in conflicts)
    x_axis = Axis("conflicts", run_lengths, logarithmic=True)
    y_axis = Axis("fraction of unfinished runs", [1 / len(run_lengths), 0.99], logarithmic=True)
    caption = "On these scales a heavy tail is a straight line, and a light one bends down."
    plot = Plot(section, caption, x_axis, y_axis)
    plot.draw_line((run_length, 1 - rank / len(run_lengths)) for rank, run_length in enumerate(run_lengths))


def _plot_restart_costs(section: Element, runs: dict[str, Any]) -> None:
    costs = [(max(cutoff, _MIN_SECONDS), max(cost, _MIN_SECONDS)) for cutoff, cost in runs["restart_costs"]]
    x_axis = Axis("restart cutoff in seconds", [cutoff for cutoff, _ in costs], logarithmic=True)
    y_axis = Axis("expected seconds", [cost for _, cost in costs], logarithmic=True)
    plot = Plot(
        section, "The cost of restarting at each cutoff. A dashed line marks the best.", x_axis, y_axis
    )
    plot.draw_line(costs)
    if runs["best_cutoff"]:
        plot.draw_line([(max(runs["best_cutoff"], _MIN_SECONDS), tick) for tick in y_axis.ticks], "mark")


def _plot_structure(body: Element, structure: dict[str, Any] | None, graph: dict[str, Any] | None) -> None:
    if not (structure or graph):
        return
    section = _add_section(body, "Structure")
    if structure and structure["lengths"]:
        counts_by_length = {
            int(length): clause_count for length, clause_count in structure["lengths"].items()
        }
        x_axis, y_axis = (
            Axis("literals in a clause", [max(4, *counts_by_length) + 1]),
            Axis("clauses", [*counts_by_length.values()]),
        )
        plot = Plot(section, "Clause lengths. Those of 12 or more are counted together.", x_axis, y_axis)
        for length, clause_count in counts_by_length.items():
            plot.draw_line([(length, 0), (length, clause_count)], "bar")
    if graph and (curve := graph.get("open_clauses")):
        x_axis = Axis("backdoor variables set", [max(5, curve[-1][0])])
        y_axis = Axis("open clauses", [curve[0][1]])
        Plot(section, "Clauses that remain after unit propagation.", x_axis, y_axis).draw_line(curve)


def _plot_constraint_graph(body: Element, graph: dict[str, Any]) -> None:
    nodes_text, edges_text = (
        format_count(len(graph["points"]), "variable"),
        format_count(graph["edges_in_all"], "edge"),
    )
    _add_section(body, "The constraint graph", "p").text = (
        f"Variables that share a clause are joined. It shows {nodes_text}, which in a large formula are one"
        f" neighbourhood, and {len(graph['edges']):,} of their {edges_text}."
    )
    section = add_element(body, "div")
    if not (curve := graph.get("open_clauses")):
        draw_graph(section, "The input formula.", graph["points"], graph["edges"])
        return
    for decision_level in sorted(
        {round(fraction * max(0, curve[-1][0] - 1)) for fraction in _SNAPSHOT_FRACTIONS}
    ):
        edges = [
            edge
            for edge, removal_level in zip(graph["edges"], graph["edges_gone"], strict=True)
            if removal_level > decision_level
        ]
        draw_graph(
            section, f"With {format_count(decision_level, 'backdoor variable')} set.", graph["points"], edges
        )
