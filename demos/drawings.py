"""Pictures for the images demo, drawn here so that it needs nobody's photographs."""

import math
import random
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw

SIDE = 1000  # of the square that is drawn on
Pen = ImageDraw.ImageDraw
Point = tuple[float, float]


def around(turn: float, radius: float, centre: Point = (500, 500)) -> Point:
    """Clockwise from the top, by that part of a whole turn."""
    angle = turn * math.tau
    return centre[0] + radius * math.sin(angle), centre[1] - radius * math.cos(angle)


def disc(pen: Pen, centre: Point, radius: float, colour: str) -> None:
    x, y = centre
    pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)


def clock(pen: Pen) -> None:
    disc(pen, (500, 500), 400, "#402a18")
    disc(pen, (500, 500), 365, "ivory")
    for minute in range(60):
        length, width = (20, 4) if minute % 5 else (60, 14)
        pen.line([around(minute / 60, 345 - length), around(minute / 60, 345)], "black", width)
    for turn, length, width in (0.845, 200, 22), (0.14, 290, 14), (0.6, 310, 5):
        pen.line([around(turn, -40), around(turn, length)], "black", width)


def traffic_light(pen: Pen) -> None:
    pen.rectangle((475, 700, 525, SIDE), "#555")
    pen.rounded_rectangle((380, 130, 620, 780), 40, "#181818")
    for y, colour in (250, "#f22"), (455, "#fb1"), (660, "#1d5"):
        disc(pen, (500, y - 10), 92, "#333")
        disc(pen, (500, y), 78, colour)


def envelope(pen: Pen) -> None:
    pen.rectangle((130, 260, 870, 740), "#f6efe0", "#a99", 4)
    pen.line([(130, 740), (430, 490), (570, 490), (870, 740)], "#bba", 5)
    pen.polygon([(130, 260), (500, 560), (870, 260)], "#ebe2cc", "#998")


def honeycomb(pen: Pen) -> None:
    shades = random.Random(1)
    for row in range(13):
        for column in range(11):
            centre = (column + row % 2 / 2) * 104, row * 90
            colour = 220, shades.randrange(120, 175), 20
            pen.polygon([around(corner / 6, 51, centre) for corner in range(6)], colour)


def spider_web(pen: Pen) -> None:
    for spoke in range(17):
        pen.line([(500, 500), around(spoke / 17, SIDE)], "white", 3)
    pen.line([around(step / 17, 30 + step * 1.9) for step in range(260)], "#ddd", 2)


def maze(pen: Pen) -> None:
    choices = random.Random(2)
    for y in range(100, 900, 50):
        for x in range(100, 900, 50):
            wall = (x + 60, y + 10) if choices.random() < 0.5 else (x + 10, y + 60)
            pen.rectangle((x, y, *wall), "black")


DRAWINGS: list[tuple[Callable[[Pen], None], str]] = [
    (clock, "#c9d3d8"),
    (traffic_light, "#8fc1ee"),
    (envelope, "#6b4a2f"),
    (honeycomb, "#f8dc8a"),
    (spider_web, "#16241a"),
    (maze, "white"),
]


def save(folder: Path) -> None:
    """As JPEG files, each of another size."""
    for index, (draw, background) in enumerate(DRAWINGS):
        picture = Image.new("RGB", (SIDE, SIDE), background)
        draw(ImageDraw.Draw(picture))
        side = 400 + 40 * index
        picture.resize((side, side)).save(folder / f"{draw.__name__}.jpg", quality=90)
