"""Draws recall against budget as SVG."""

import math
from collections.abc import Mapping
from html import escape

# Mid-tones, which keep a contrast of 3:1 on white and on black: an image cannot know the colour of its page.
_INK = "#767f8a"
_COLOURS = ("#2f81f7", "#d9730d", "#2a9d6a", "#b45fd6", "#d9536f", "#8a8a3c", _INK)
_DASHES = ("none", "none", "none", "7 4", "2 4", "10 3 2 3")
_WIDTH, _HEIGHT = 720, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 540, 40, 328
_LABEL_HEIGHT = 17


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = _INK) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'


def _apart(heights: list[float]) -> list[float]:
    """Moves labels, given from top to bottom, until none overlaps another or leaves the plot."""
    placed = list(heights)
    for number in range(1, len(placed)):
        placed[number] = max(placed[number], placed[number - 1] + _LABEL_HEIGHT)
    return [min(y, _BOTTOM - (len(placed) - 1 - number) * _LABEL_HEIGHT) for number, y in enumerate(placed)]


def recall_chart(curves: Mapping[str, Mapping[int, float]], title: str) -> str:
    """One line for each name, from budgets to shares, on a logarithmic axis. The first is stressed."""
    budgets = sorted({budget for curve in curves.values() for budget in curve})
    span = math.log(budgets[-1] / budgets[0]) or 1

    def x(budget: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * math.log(budget / budgets[0]) / span

    def y(share: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * share

    parts = [f"<title>{escape(title)}</title>", _text(_LEFT, 18, title, "start")]
    for share in (0, 0.2, 0.4, 0.6, 0.8, 1):
        parts.append(f'<path d="M{_LEFT} {y(share):.1f}H{_RIGHT}" stroke="{_INK}" stroke-opacity="0.25"/>')
        parts.append(_text(_LEFT - 10, y(share) + 4, f"{share:.1f}", "end"))
    taken = -math.inf
    for budget in budgets:
        if x(budget) - taken > 44:
            parts.append(_text(taken := x(budget), _BOTTOM + 20, f"{budget:,}"))
    parts.append(_text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, "Budget in tokens"))

    ends = []
    for number, (name, curve) in reversed(list(enumerate(curves.items()))):
        colour, dashes = _COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)]
        points = [(x(budget), y(share), f"{name}, {budget:,}: {share:.3f}") for budget, share in sorted(curve.items())]
        line = " ".join(f"{left:.1f},{top:.1f}" for left, top, _ in points)
        parts.append(
            f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="{1.8 if number else 3.2}" '
            f'stroke-dasharray="{dashes}" stroke-linejoin="round"/>'
        )
        parts += [
            f'<circle cx="{left:.1f}" cy="{top:.1f}" r="3.2" fill="{colour}"><title>{escape(hint)}</title></circle>'
            for left, top, hint in points
        ]
        ends.append((points[-1][1], name, colour))
    ends.sort()
    for top, (_, name, colour) in zip(_apart([end[0] for end in ends]), ends, strict=True):
        parts.append(_text(_RIGHT + 12, top + 4, name, "start", colour))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" width="{_WIDTH}" role="img" '
        'font-family="system-ui, sans-serif" font-size="14">\n' + "\n".join(parts) + "\n</svg>\n"
    )
