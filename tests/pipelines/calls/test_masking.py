"""Secrets in what pipelines log are masked, and ordinary text is not."""

SECRET = "s3cr3tS3cr3tS3cr3t"
MASKED = {
    "https://host/v1?api_key=X&week=5": "https://host/v1?api_key=***&week=5",
    "https://host/v1?week=5&key=X": "https://host/v1?week=5&key=***",
    "https://host/a.csv?sv=1&sig=X": "https://host/a.csv?sv=1&sig=***",
    "https://host/?access_token=X": "https://host/?access_token=***",
    "https://X@host/repo": "https://***@host/repo",
    "https://X:x-oauth-basic@host/repo": "https://***@host/repo",
    "postgresql://ana:a/X@db/x": "postgresql://ana:***@db/x",
    "postgresql://ana:12/X@db/x": "postgresql://ana:***@db/x",
    "postgresql://ana:a@X@db/x": "postgresql://ana:***@db/x",
    "{'user': 'ana', 'password': 'X y'}": "{'user': 'ana', 'password': ***}",
    '{"client_secret":"a\\"X", "n": 1}': '{"client_secret":***, "n": 1}',
    "{'Authorization': 'Bearer X'}": "{'Authorization': ***}",
    "Authorization: Bearer X": "Authorization: Bearer ***",
    "AWS_SECRET_ACCESS_KEY=X region=1": "AWS_SECRET_ACCESS_KEY=*** region=1",
    "Server=db;Pwd=X;": "Server=db;Pwd=***;",
    "tool --password X --week 5": "tool --password *** --week 5",
    "Command '['tool', '--api-key', 'X']' failed": "Command '['tool', '--api-key', ***]' failed",
    "404 for url: https://hooks.slack.com/services/T/X": "404 for url: https://hooks.slack.com/***",
    "slack://X/X/X": "slack://***",
}
KEPT = [
    "https://host:8080/users/ana@example.org",
    "postgresql://ana@db/x",
    "a duplicate key=week in {'key': 'week'}",
    "the token has expired: ask for another",
    "psql --password --host db",
]


def test_secrets_are_masked_in_the_result_and_the_ledger(folder):
    lines = [text.replace("X", SECRET) for text in MASKED] + KEPT
    folder.write(f"@tw.pipeline\ndef load(ctx):\n    for line in {lines!r}: ctx.log.info(line)")
    assert folder.tick("2026-05-03").messages["load"] == [*MASKED.values(), *KEPT]
    with folder.load().history() as history:
        stored = history.details(history.runs("load")[0].id).logs
    assert [record.message for record in stored] == [*MASKED.values(), *KEPT]
