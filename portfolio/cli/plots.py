"""Small SVG plots. They are element trees, so that their text is always escaped."""

import math
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, SubElement

Point = Sequence[float]

_WIDTH, _HEIGHT, _LEFT_MARGIN, _BOTTOM_MARGIN, _MARGIN = 440, 250, 62, 42, 20
_GRAPH_SIZE, _ROW_HEIGHT = 300, 18


def add_element(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    xml_attributes = {
        name.strip("_").replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
        for name, value in attributes.items()
    }
    child = SubElement(parent, tag, xml_attributes)
    child.text = text
    return child


class Axis:
    def __init__(self, label: str, values: Sequence[float], logarithmic: bool = False) -> None:
        self.label, self._scale = label, math.log10 if logarithmic else float
        if logarithmic:
            min_exponent, max_exponent = (
                math.floor(math.log10(min(values))),
                math.ceil(math.log10(max(values)) + 1e-9),
            )
            self.ticks = [10.0**exponent for exponent in range(min_exponent, max_exponent + 1)]
        else:
            maximum = max(values, default=0) or 1
            magnitude = 10 ** math.floor(math.log10(maximum / 5))
            tick_interval = next(
                magnitude * factor for factor in (1, 2, 5, 10) if 5 * magnitude * factor >= maximum
            )
            self.ticks = [tick_interval * index for index in range(math.ceil(maximum / tick_interval) + 1)]

    def normalize_value(self, value: float) -> float:
        axis_min, axis_max = self._scale(self.ticks[0]), self._scale(self.ticks[-1])
        return (self._scale(value) - axis_min) / (axis_max - axis_min)


class Plot:
    def __init__(
        self, parent: Element, caption: str, x_axis: Axis, y_axis: Axis | None, row_count: int = 0
    ) -> None:
        """If `y_axis` is None, the plot has `row_count` labelled rows, and is twice as wide."""
        self._x_axis, self._y_axis = x_axis, y_axis
        self._left, self._width = (_LEFT_MARGIN, _WIDTH) if y_axis else (2 * _LEFT_MARGIN, 2 * _WIDTH)
        self._baseline = _HEIGHT - _BOTTOM_MARGIN if y_axis else _MARGIN + _ROW_HEIGHT * row_count
        self._svg = _add_figure(
            parent, caption, self._width, self._baseline + _BOTTOM_MARGIN, "" if y_axis else "wide"
        )
        self._draw_x_axis()
        if y_axis:
            self._draw_y_axis(y_axis)

    def draw_line(self, points: Iterable[Point], style: str = "line") -> None:
        coordinates = " ".join(f"{self._to_pixel_x(x):.1f},{self._to_pixel_y(y):.1f}" for x, y in points)
        add_element(self._svg, "polyline", points=coordinates, class_=style)

    def draw_row(self, row_index: int, label: str, spans: Iterable[Point], style: str) -> None:
        top_y = _MARGIN + _ROW_HEIGHT * row_index
        add_element(self._svg, "text", label[:18], x=self._left - 6, y=top_y + 13, text_anchor="end")
        for start, end in spans:
            width = max(1.0, self._to_pixel_x(end) - self._to_pixel_x(start))
            add_element(
                self._svg,
                "rect",
                x=self._to_pixel_x(start),
                y=top_y + 3,
                width=width,
                height=_ROW_HEIGHT - 6,
                class_=style,
            )

    def _draw_x_axis(self) -> None:
        for tick in self._x_axis.ticks:
            x = self._to_pixel_x(tick)
            add_element(self._svg, "path", d=f"M{x:.1f} {_MARGIN}V{self._baseline}", class_="grid")
            add_element(
                self._svg, "text", _format_tick(tick), x=x, y=self._baseline + 15, text_anchor="middle"
            )
        center_x = (self._left + self._width) / 2
        add_element(
            self._svg, "text", self._x_axis.label, x=center_x, y=self._baseline + 34, text_anchor="middle"
        )

    def _draw_y_axis(self, y_axis: Axis) -> None:
        for tick in y_axis.ticks:
            y = self._to_pixel_y(tick)
            add_element(self._svg, "path", d=f"M{self._left} {y:.1f}H{self._width - _MARGIN}", class_="grid")
            add_element(self._svg, "text", _format_tick(tick), x=self._left - 6, y=y + 4, text_anchor="end")
        rotation = f"translate(12 {self._baseline / 2}) rotate(-90)"
        add_element(self._svg, "text", y_axis.label, transform=rotation, text_anchor="middle")

    def _to_pixel_x(self, value: float) -> float:
        return self._left + self._x_axis.normalize_value(value) * (self._width - self._left - _MARGIN)

    def _to_pixel_y(self, value: float) -> float:
        return self._baseline - (self._y_axis.normalize_value(value) if self._y_axis else 0) * (
            self._baseline - _MARGIN
        )


def draw_graph(
    parent: Element, caption: str, points: Sequence[Point], edges: Sequence[Sequence[int]]
) -> None:
    svg = _add_figure(parent, caption, _GRAPH_SIZE, _GRAPH_SIZE, "graph")
    coordinates = [
        " ".join(f"{6 + coordinate * (_GRAPH_SIZE - 12):.0f}" for coordinate in point) for point in points
    ]
    nodes = {end for edge in edges for end in edge}
    add_element(
        svg,
        "path",
        d="".join(f"M{coordinates[source]}L{coordinates[target]}" for source, target in edges),
        class_="edges",
    )
    add_element(svg, "path", d="".join(f"M{coordinates[node]}h0" for node in nodes), class_="nodes")


def _add_figure(parent: Element, caption: str, width: int, height: int, style: str) -> Element:
    figure = add_element(parent, "figure", class_=style)
    svg = add_element(figure, "svg", viewBox=f"0 0 {width} {height}", role="img", aria_label=caption)
    add_element(figure, "figcaption", caption)
    return svg


def _format_tick(tick: float) -> str:
    return f"{tick / 1e6:g}M" if tick >= 1e6 else f"{tick / 1e3:g}k" if tick >= 1e4 else f"{tick:g}"
