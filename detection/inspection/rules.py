"""The rules file: which detections count, how grave they are, and what names the assets."""

import difflib
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from detection.findings import Severity
from detection.inspection.quality import Quality
from stereo.depth.tags import tag_family
from stereo.measuring import Place
from stereo.support.errors import InputError
from stereo.support.files import PathLike
from stereo.support.limits import check_file_size
from stereo.support.units import parse_length_m

MAX_FILE_MB = 1

Length = Annotated[float, BeforeValidator(lambda text: parse_length_m(str(text)))]

Counts = dict[str, Annotated[int, Field(ge=1)]]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ClassRule(_Section):
    """How one class is treated. Sizes are text with a unit, such as "5 mm", and limit the length or longer side."""

    min_score: float = Field(default=0.0, ge=0, le=1)
    min_size_m: Length | None = Field(default=None, alias="min_size")
    max_size_m: Length | None = Field(default=None, alias="max_size")
    severity: Annotated[Severity, BeforeValidator(lambda text: str(text).strip().lower())] = "major"
    confirm_frames: int = Field(default=1, ge=1)
    equipment: bool = False

    @model_validator(mode="after")
    def _admits_some_size(self) -> Self:
        if self.min_size_m is not None and self.max_size_m is not None and self.min_size_m >= self.max_size_m:
            raise ValueError("min_size must be less than max_size, or nothing would be reported")
        return self

    def admits_size(self, place: Place) -> bool:
        """Reject only what is out of limits by its whole interval, so that doubt never hides a defect."""
        if place.size_m is None or place.size_interval_m is None:
            return True
        sides_m = list(zip(place.size_m, place.size_interval_m, strict=True))
        if place.length_m is not None and place.length_interval_m is not None:
            sides_m.append((place.length_m, place.length_interval_m))
        too_small = self.min_size_m is not None and max(side + doubt for side, doubt in sides_m) < self.min_size_m
        too_large = self.max_size_m is not None and max(side - doubt for side, doubt in sides_m) > self.max_size_m
        return not (too_small or too_large)


class Tags(_Section):
    """The printed ArUco tags that name assets. Every asset listed here is expected to be seen."""

    dictionary: str = "4x4_50"
    assets: dict[Annotated[int, Field(ge=0)], str] = Field(min_length=1)

    @field_validator("dictionary")
    @classmethod
    def _is_known(cls, name: str) -> str:
        return tag_family(name)

    @field_validator("assets")
    @classmethod
    def _one_tag_each(cls, assets: dict[int, str]) -> dict[int, str]:
        if len(set(assets.values())) < len(assets):
            raise ValueError("a tag is the origin of its asset, so give each asset one tag only")
        return assets


class AssetRule(_Section):
    """What one asset must show, in place of the general `expect`. Every asset with a rule is expected to be seen."""

    expect: Counts


class Rules(_Section):
    """By default, every detection is a major defect, confirmed by one frame.

    `expect` says how many of each class an asset must show to pass. Those classes are equipment.
    `min_seen` is the share of its baseline that it must show, with a site.
    """

    version: Literal[1] = 1
    default: ClassRule = ClassRule()
    classes: dict[str, ClassRule] = {}
    tags: Tags | None = None
    quality: Quality = Quality()
    expect: Counts = {}
    assets: dict[str, AssetRule] = {}
    min_seen: float = Field(default=0.5, ge=0, le=1)

    @model_validator(mode="after")
    def _fill_classes_from_default(self) -> Self:
        for label, rule in self.classes.items():
            merged = self.default.model_copy(update=rule.model_dump(exclude_unset=True))
            self.classes[label] = merged._admits_some_size()  # type: ignore[operator]
        for counts in (self.expect, *(rule.expect for rule in self.assets.values())):
            self.classes.update(
                {label: self.for_class(label).model_copy(update={"equipment": True}) for label in counts}
            )
        return self

    def for_class(self, label: str) -> ClassRule:
        return self.classes.get(label, self.default)

    def expected_of(self, asset: str) -> dict[str, int]:
        return self.assets[asset].expect if asset in self.assets else self.expect

    @property
    def named_assets(self) -> list[str]:
        """Those that an inspection must see."""
        return list(dict.fromkeys([*(self.tags.assets.values() if self.tags else ()), *self.assets]))

    def check_classes(self, class_names: Sequence[str]) -> None:
        """Refuse a rule for a class that the detector lacks: it is a misspelling, and would never apply."""
        for label in self.classes:
            if label not in class_names:
                raise InputError(
                    f"The rules name a class {label!r} that the model lacks. {_suggest(label, class_names)}"
                )

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a TOML rules file."""
        path = Path(path)
        check_file_size(path, MAX_FILE_MB, "a rules file")
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            raise InputError(f"{path}: {_explain(error.errors()[0])}") from error
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path} is not a TOML file in UTF-8: {error}. Correct it, and save it as UTF-8."
            ) from error


def _suggest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."


def _explain(error: Any) -> str:
    location = [str(part) for part in error["loc"]]
    if error["type"] != "extra_forbidden":
        return f"{'.'.join(location) or 'a class'}: {error['msg'].removeprefix('Value error, ').rstrip('.')}."
    if location[-1] == "min_seen":
        return f"{'.'.join(location)} is not a setting. Put `min_seen` above the first table."
    if location[-1] == "expect":
        return f"{'.'.join(location)} is not a setting. Put `expect` above the first table, or under [assets.NAME]."
    tables: dict[str, type[BaseModel]] = {"tags": Tags, "quality": Quality, "assets": AssetRule}
    section = Rules if len(location) == 1 else tables.get(location[0], ClassRule)
    keys = [field.alias or name for name, field in section.model_fields.items()]
    return f"{'.'.join(location)} is not a setting. {_suggest(location[-1], keys)}"
