"""`tw.notify`, against a real SMTP server."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tablewright as tw

MAILER = """
    @tw.pipeline({})
    def mail(script):
        return tw.notify(script["urls"], title="Weekly", body="Attached.", attach="report #1.txt")
"""


@pytest.fixture
def report(tmp_path):
    def write(hours_ago=0):
        path = tmp_path / "project" / "report #1.txt"
        path.write_text("12 cases")
        os.utime(path, (time.time() - hours_ago * 3600,) * 2)

    return write


def test_missing_or_stale_output_fails_without_sending(duck, mailbox, report):
    duck.write(MAILER.format(""))
    assert "no file to attach" in duck.fail(urls=mailbox.url())
    report(hours_ago=48)
    assert "48.0 hours old" in duck.fail(urls=mailbox.url())
    report()
    assert "URL 2 of tw.notify is not one" in duck.fail(urls=[mailbox.url(), "nonsense://x:y@z"])
    assert mailbox.messages == []


def test_a_refusal_fails_the_pipeline_and_a_retry_sends_only_what_is_left(lab, mailbox, report):
    lab.write(MAILER.format(""))
    report()
    urls = [mailbox.url("ana@example.org"), mailbox.url("ben@example.org")]
    mailbox.refuses = {"ana@example.org"}
    assert "could not be sent to URL 1 (mailto)" in lab.fail(urls=urls)
    mailbox.refuses = set()
    assert lab.project.retry("mail", resources={"script": {"urls": urls}}, quiet=True).ok
    assert [message["To"] for message in mailbox.messages] == ["ben@example.org", "ana@example.org"]
    assert mailbox.attachments == [("report #1.txt", "12 cases")] * 2
    assert lab.succeed(urls=urls).artifacts["mail"] == 2


def test_invoke_sends_only_when_asked_and_once_for_an_input_version(duck, mailbox, report):
    duck.write(MAILER.format("inputs=[cases]"))
    report()
    options = {"resources": {"script": {"urls": mailbox.url()}}, "quiet": True}
    with tw.open(duck.url) as store:
        store.table("cases").insert([{"n": 1}])
        assert "add --send" in duck.project.invoke("mail", **options).warnings["mail"][0]
        sent = [duck.project.invoke("mail", send=True, **options).artifacts["mail"] for _ in "ab"]
        store.table("cases").insert([{"n": 2}])
    assert sent == [1, 0]
    assert duck.succeed(urls=mailbox.url()).artifacts["mail"] == 1
    assert len(mailbox.messages) == 2


def test_messages_with_one_title_are_all_sent(duck, mailbox):
    duck.write("""
        @tw.pipeline(for_each=tw.grid(county=COUNTIES))
        def mail(county, script):
            for part in "ab":
                tw.notify(script["urls"], title="Alert", body=county + part)
    """)
    duck.succeed(urls=mailbox.url())
    assert len(mailbox.messages) == 4


def test_calling_the_function_outside_a_run_sends_nothing(mailbox):
    with pytest.raises(tw.PipelineError, match="only from a running pipeline"):
        tw.notify(mailbox.url(), title="Test")


def test_a_retry_sends_each_distinct_message_once(duck, mailbox):
    duck.write("""
        @tw.pipeline
        def mail(script):
            for state in script["states"]:
                assert state
                tw.notify(script["urls"], title="Signal", body=state)
    """)
    duck.fail(urls=mailbox.url(), states=["NE", None])
    script = {"urls": mailbox.url(), "states": ["AK", "NE", "OK"]}
    assert duck.project.retry("mail", resources={"script": script}, quiet=True).ok
    bodies = [message.get_body("plain").get_content().strip() for message in mailbox.messages]
    assert bodies == ["NE", "AK", "OK"]


def test_a_body_is_plain_text_unless_it_is_said_to_be_html(duck, mailbox):
    duck.write("""
        @tw.pipeline
        def mail(script):
            tw.notify(script["urls"], body="Agder: n<limit\\nTroms: 40 & <b>rising</b>")
            tw.notify(script["urls"], body="<b>rising</b>", html=True)
    """)
    duck.succeed(urls=mailbox.url())
    text, page = mailbox.messages
    lines = text.get_body("plain").get_content().splitlines()
    assert lines == ["Agder: n<limit", "Troms: 40 & <b>rising</b>"]
    assert not any(
        "<b>" in p.get_content() for p in text.walk() if p.get_content_subtype() == "html"
    )
    assert "<b>rising</b>" in page.get_body("html").get_content()


def test_plans_that_run_side_by_side_send_a_key_once(lab, mailbox):
    lab.write("""
        import threading
        both = threading.Barrier(2, timeout=20)

        @tw.pipeline(for_each=tw.grid(n=range(4)))
        def mail(n, script, ctx):
            if not (ctx.first or ctx.last):
                both.wait()
                tw.notify(script["url"], title="Outbreak", key="A")
    """)
    with ThreadPoolExecutor(2) as pool:
        lab.succeed(url=mailbox.url(), options={"executor": pool, "workers": 2})
    assert len(mailbox.messages) == 1


def test_a_key_is_sent_once_for_good_and_a_refused_url_is_tried_again(lab, mailbox):
    lab.write("""
        @tw.pipeline
        def mail(script, ctx):
            for outbreak in script["outbreaks"]:
                for urls in script["calls_to"]:
                    tw.notify(urls, title=outbreak, body=f"On {ctx.today}", key=outbreak)
    """)
    ana, ben, eva = (mailbox.url(f"{name}@example.org") for name in ("ana", "ben", "eva"))

    def sent():
        messages, mailbox.messages = mailbox.messages, []
        return [(message["Subject"], message["To"][:3]) for message in messages]

    mailbox.refuses = {"ben@example.org"}
    lab.fail(outbreaks=["A"], calls_to=[ana, ben])
    assert sent() == [("A", "ana")]
    mailbox.refuses = set()
    lab.succeed(outbreaks=["A"], calls_to=[[ana, ben]])
    assert sent() == [("A", "ben")]
    lab.succeed(outbreaks=["A", "B"], calls_to=[[ana, ben], eva])
    assert sent() == [("B", "ana"), ("B", "ben"), ("B", "eva")]
