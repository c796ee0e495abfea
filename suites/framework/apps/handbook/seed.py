from handbook.models import Page

HISTORIES = {
    "launching": [
        ("Launching", "Open the doors.\n", "First draft"),
        ("Launching", "Open the doors.\nCheck the tide.\n", "Mention the tide"),
        ("Launching the boat", "Open the doors.\nCheck the tide.\n", ""),
    ],
    "radio": [("Radio checks", "Call on the hour.", "First draft")],
}


def seed() -> None:
    for slug, history in HISTORIES.items():
        title, text, _ = history[-1]
        page = Page.objects.create(slug=slug, title=title, text=text, revision=len(history))
        for number, (title, text, comment) in enumerate(history, start=1):
            page.revisions.create(number=number, title=title, text=text, comment=comment)
