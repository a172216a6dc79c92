"""What a later sentence leaves of an earlier one, through the default detector."""

import io

import pytest

NUTS, BUDGET = "I'm allergic to peanuts.", "My budget is $2000."
BOTH = "My budget is $2000 and I can't eat gluten."


def held(user):
    return sorted(pin.text for pin in [*user.pins(), *user.profile()])


@pytest.mark.parametrize(
    ("rule", "later"),
    [
        (NUTS, "I can't eat peanuts anymore."),
        (NUTS, "Please don't forget about the peanuts."),
        (NUTS, "I don't need peanuts anymore."),
        (BUDGET, "Never ignore the budget limit."),
        (BUDGET, "I always forget the budget limit."),
        (BUDGET, "If we get funding, forget the budget limit."),
        ("预算不超过五万", "不要取消预算限制"),
        ("不要用表情符号", "不用加表情符号了"),
    ],
)
def test_words_of_revocation_that_lift_nothing(ann, rule, later):
    ann.add_many([{"content": rule}, {"content": later}])
    assert rule in held(ann)


@pytest.mark.parametrize(
    ("said", "left"),
    [
        ([NUTS, "I'm no longer allergic to peanuts."], []),
        (["Always use emojis.", "You don't need to use emojis anymore."], []),
        (["我不吃辣", "我现在能吃辣了"], []),
        (["Never use emojis.", "Don't use emojis anymore."], ["Don't use emojis anymore."]),
        (["不要用表情符号", "不要再用表情符号了"], ["不要再用表情符号了"]),
        ([BOTH, "Forget the budget limit."], ["I can't eat gluten."]),
        ([BOTH, "I can eat gluten again."], ["My budget is $2000"]),
        ([BOTH, BOTH.replace("2000", "3000")], [BOTH.replace("2000", "3000")]),
        (["预算不超过五万，不要用Windows", "预算提到八万吧"], ["不要用Windows", "预算提到八万吧"]),
        (["不要用递归，用迭代", "还是用递归吧"], ["还是用递归吧"]),
        (["My name is Ann and I live in Paris.", "I moved to Berlin."], ["I moved to Berlin.", "My name is Ann"]),
    ],
)
def test_what_is_held_after_a_change(ann, said, left):
    ann.add_many({"content": text} for text in said)
    assert held(ann) == left


def test_a_clause_stands_in_only_while_its_sentence_is_replaced(ann):
    ann.add(BOTH)
    ann.forget(ann.add("Forget the budget limit.").id)
    assert held(ann) == [BOTH]
    assert ann.assemble("Plan a dinner", session="new", strategy="window").to_text().count("gluten") == 1
    ann.add("I can eat gluten again.")
    assert held(ann) == ["My budget is $2000"]


def test_a_clause_follows_its_entry_through_edit_export_and_forget(memory, ann):
    entry = ann.add(BOTH)
    ann.add("Forget the budget limit.")
    ann.edit(entry.id, content=f"Hello again. {BOTH}")
    ann.export(file := io.BytesIO())
    (copy := memory.user("copy")).import_file(io.BytesIO(file.getvalue()))
    assert held(ann) == held(copy) == ["I can't eat gluten."]
    ann.forget(entry.id)
    assert "gluten" not in repr(ann.pins(history=True))
