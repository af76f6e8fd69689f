"""What the hosts' rules share in reading a skill for the audit."""

from skilld.catalog import yaml_tree
from skilld.catalog.audit.findings import Finding
from skilld.catalog.skill import Skill


def misread(skill: Skill, description: str) -> list[Finding]:
    meant = skill.description.strip("'\"")
    if not meant or description.strip("'\"").split() == meant.split():
        return []
    seen = "something other than" if description else "nothing of"
    message = f"the host shows {seen} the description that was written"
    return [Finding("misread-description", message, meant)]


def manual_reason(skill: Skill) -> str | None:
    return "disable-model-invocation is set" if skill.manual_only else None


def text_of(fields: yaml_tree.Pairs, key: str) -> str:
    value = fields.get(key)
    return value.text.strip() if isinstance(value, yaml_tree.Text) else ""
