"""The study's report: one HTML file that needs no other."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from xr21cm.cli.config import Table
from xr21cm.cli.output import save_figure
from xr21cm.cli.remarks import CAPTIONS
from xr21cm.core.antennas import suffixes
from xr21cm.core.conventions import VERSION
from xr21cm.io.files import replacing
from xr21cm.study.residuals import THRESHOLD


@dataclass
class Section:
    """The overview, or one window. Its files go in `folder`, with names that start with `slug`."""

    title: str
    slug: str
    folder: Path
    antenna_names: list[str]
    headline: str = ""
    findings: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    figures: list[tuple[Path, str]] = field(default_factory=list)
    tables: list[tuple[str, pd.DataFrame]] = field(default_factory=list)

    def file_name(self, name: str) -> str:
        return f"{self.slug}_{name}" if self.slug else name

    def add(self, name: str, figure: Figure, caption: str = "") -> None:
        path = save_figure(figure, self.folder / "figures" / self.file_name(f"{name}.png"), vector=True)
        self.figures.append((path, caption or CAPTIONS[name]))

    def add_each(self, name: str, plot: Callable[..., Figure], caption: str = "") -> None:
        """Add `plot(antenna=k)` for each antenna."""
        for k, suffix in enumerate(suffixes(len(self.antenna_names))):
            whose = f"{self.antenna_names[k]}: " if suffix else ""
            self.add(name + suffix, plot(antenna=k), whose + (caption or CAPTIONS[name]))


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if pd.isna(value) else f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"


@dataclass
class Report:
    """What a study found."""

    method: str
    sections: list[Section] = field(default_factory=list)

    @property
    def headlines(self) -> list[str]:
        """Each window's verdict, and what follows it at the top of the page."""
        lines = []
        for section in filter(lambda each: each.headline, self.sections):
            lines.append(f"{section.title}: {section.headline}")
            lines += [f"  {heading}: {text}" for heading, text in section.findings.items()]
        return lines

    def write(self, path: Path, title: str, settings: Table) -> None:
        """Write the page, with the figures inside it and every text escaped."""
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters["cell"] = _cell
        environment.filters["embedded"] = lambda image: base64.b64encode(image.read_bytes()).decode()
        environment.globals.update(method=self.method, threshold=THRESHOLD)
        template = environment.from_string((files("xr21cm.cli") / "report.html.jinja").read_text("utf-8"))
        shown = json.dumps(settings, indent=2, default=str, ensure_ascii=False)
        with replacing(path) as draft:
            page = template.render(title=title, sections=self.sections, settings=shown, version=VERSION)
            draft.write_text(page, encoding="utf-8")
