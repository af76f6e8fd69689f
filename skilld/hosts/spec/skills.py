"""The shared folders, and the specification's rules for a skill."""

import os
import re
from collections.abc import Iterator
from typing import Final

from skilld import decoding
from skilld.catalog import frontmatter, yaml_tree
from skilld.catalog.audit.findings import Finding
from skilld.catalog.audit.listing import text_of
from skilld.catalog.roots import SHARED_FOLDER, Root, Roots, project_folders
from skilld.catalog.rules import Listing, Rules
from skilld.catalog.skill import Skill

MAX_NAME_CHARS: Final = 64
MAX_COMPATIBILITY_CHARS: Final = 500
MAX_BODY_TOKENS: Final = 5000
MAX_BODY_LINES: Final = 500

_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_NAME = re.compile(r"[^\W_]+(-[^\W_]+)*")


class _Specification(Rules):
    host = "spec"
    title = "the Agent Skills specification"
    profile: str = "agents"

    def roots(self) -> dict[str, Roots]:
        return {self.profile: (Root(os.path.expanduser(f"~/{SHARED_FOLDER}"), self),)}

    def with_project(self, profile: str, roots: Roots, workdir: str) -> Roots:
        paths = (os.path.join(folder, SHARED_FOLDER) for folder in project_folders(workdir))
        return (*(Root(path, self) for path in paths), *roots)

    def listing(self, root: Root, skill: Skill, data: bytes) -> Listing:
        fields, body = _fields_and_body(data)
        findings = [Finding("invalid", fault, fault) for fault in _faults(skill, fields)]
        if skill.body_tokens > MAX_BODY_TOKENS or body.count("\n") > MAX_BODY_LINES:
            message = (
                f"the advice is a body under {MAX_BODY_TOKENS:,} tokens and {MAX_BODY_LINES} lines"
            )
            findings.append(Finding("long-body", message))
        return Listing(
            skill.name, skill.description, skill.description[: self.max_chars], findings=findings
        )


def _faults(skill: Skill, fields: yaml_tree.Pairs) -> Iterator[str]:
    name = text_of(fields, "name")
    if not (_NAME.fullmatch(name) and name == name.lower() and len(name) <= MAX_NAME_CHARS):
        yield f"name must be 1 to {MAX_NAME_CHARS} lower-case letters, digits and single hyphens"
    if name and name != skill.folder_name:
        yield "name must be that of the folder"
    if len(text_of(fields, "compatibility")) > MAX_COMPATIBILITY_CHARS:
        yield f"compatibility may have {MAX_COMPATIBILITY_CHARS} characters"
    if extra := sorted({key.text for key, _ in fields.pairs}.difference(_KEYS)):
        yield f"these keys belong under metadata: {', '.join(extra)}"
    metadata = fields.get("metadata") or yaml_tree.Pairs(1, [])
    if not isinstance(metadata, yaml_tree.Pairs) or not all(
        isinstance(value, yaml_tree.Text) for _, value in metadata.pairs
    ):
        yield 'metadata must map text to text, as in skilld.budget.max_tokens: "8000"'


def _fields_and_body(data: bytes) -> tuple[yaml_tree.Pairs, str]:
    source, first_line, body = frontmatter.split(decoding.decode(data).text, [])
    return frontmatter.read_fields(source or "", first_line, []), body


RULES = _Specification()
