import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelbuild.engine.addresses import label, redacted


@given(st.text(string.ascii_letters + string.digits + "%!$&*+,;=@:-._~", min_size=1).map("secret{}".format))
def test_no_credential_survives(secret):
    for url in (f"https://me:{secret}@host/a.onnx", f"s3://bucket/a.onnx?token={secret}"):
        shown = redacted(f"cannot get {url} today")
        assert "secret" not in shown
        assert "/a.onnx" in shown and shown.endswith(" today")
        assert redacted(shown) == shown


@pytest.mark.parametrize("path", ["/home/me/net.onnx", "file:///home/me/net.onnx", r"C:\me\net.onnx"])
def test_a_label_has_no_absolute_path(path):
    assert label(path) == ".../net.onnx"


def test_urls_that_differ_in_their_query_keep_different_labels():
    assert label("https://host/get?id=1") != label("https://host/get?id=2")
