"""The study's report: one HTML file that needs no other."""

import base64
import json
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd

from xr21cm.cli.config import Table
from xr21cm.core.conventions import VERSION
from xr21cm.io.files import replacing
from xr21cm.study.residuals import THRESHOLD


@dataclass
class Section:
    """The overview, or one window."""

    title: str
    slug: str
    headline: str = ""
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    figures: list[tuple[Path, str]] = field(default_factory=list)
    tables: list[tuple[str, pd.DataFrame]] = field(default_factory=list)


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if pd.isna(value) else f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"


@dataclass
class Report:
    """What a study found."""

    sections: list[Section] = field(default_factory=list)
    validated: bool = False

    @property
    def headlines(self) -> list[str]:
        return [f"{section.title}: {section.headline}" for section in self.sections if section.headline]

    def write(self, path: Path, title: str, settings: Table) -> None:
        """Write the page, with the figures inside it and every text escaped."""
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters["cell"] = _cell
        environment.filters["embedded"] = lambda image: base64.b64encode(image.read_bytes()).decode()
        environment.globals.update(validated=self.validated, threshold=THRESHOLD)
        template = environment.from_string((files("xr21cm.cli") / "report.html.jinja").read_text("utf-8"))
        shown = json.dumps(settings, indent=2, default=str, ensure_ascii=False)
        with replacing(path) as draft:
            page = template.render(title=title, sections=self.sections, settings=shown, version=VERSION)
            draft.write_text(page, encoding="utf-8")
