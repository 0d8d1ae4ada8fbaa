"""The table in docs/rules.md is what the rules declare."""

from lahar.replay.diagnosis import available_rules
from tests.support import ROOT


def row(rule):
    needs = ", ".join(need.what for need in rule.requires)
    return f"| `{rule.name}` | {rule.purpose} | {needs} | {', '.join(rule.verdicts)} | {rule.fix} |"


def test_the_docs_list_each_rule_as_it_declares_itself():
    rules = available_rules().values()
    assert all(rule.purpose and rule.requires and rule.fix for rule in rules)
    table = "\n".join(map(row, rules))
    assert f"---|\n{table}\n\n" in (ROOT / "docs" / "rules.md").read_text(), f"Put this in docs/rules.md:\n{table}"
