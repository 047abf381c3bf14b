"""An encoding is declared and never guessed."""

from pathlib import Path

import pytest
from cli_support import fanfold, output_of

import fanfold as ff

CLUSTER = "[Attributes]\nsetup = echo Łódź\n"
HOSTS = "localhost\n# Łódź\n"


@pytest.mark.parametrize(
    ("content", "subcommand", "arguments", "expected"),
    [
        ("city\nŁódź\n", "map", "--tasks f echo {city}", "Łódź"),
        (CLUSTER, "submit", "--cluster f --dry-run true", "echo Łódź"),
        (HOSTS, "launch", "-n1 --via ssh --host-file f --dry-run true", "localhost"),
    ],
)
def test_a_code_page_is_refused_until_it_is_named(content, subcommand, arguments, expected):
    Path("f").write_text(content, "cp1250")
    refused = fanfold(subcommand, *arguments.split())
    assert refused.returncode == 255
    assert "f:2: this line is not valid UTF-8" in refused.stderr and "--encoding" in refused.stderr
    done = fanfold(subcommand, "--encoding", "cp1250", *arguments.split())
    assert done.returncode == 0 and expected in done.stdout


def test_dmlc_submit_decodes_its_host_file():
    Path("f").write_text("# Łódź\nŁódź\n", "cp1250")
    arguments = ["--cluster=ssh", "--num-workers=1", "--host-ip=127.0.0.1", "--host-file=f", "true"]
    assert "f:1: this line is not valid UTF-8" in fanfold("dmlc-submit", *arguments).stderr
    assert "f:2: 'Łódź' is no host name" in fanfold("dmlc-submit", "--encoding=cp1250", *arguments).stderr


def test_items_are_bytes_unless_an_encoding_is_named():
    item = "Łódź\n".encode("cp1250")
    Path("f").write_bytes(item)
    assert output_of("echo", stdin=item).encode(errors="surrogateescape") == item
    assert output_of("--encoding=cp1250", "echo", "::::", "-", "f", stdin=item) == "Łódź Łódź\n"


def test_a_cluster_in_python_takes_an_encoding():
    Path("f").write_text(CLUSTER + "[Resources]\nnodes = Łódź\n", "cp1250")
    with pytest.raises(ff.InvalidInput, match="f:2: this line is not valid UTF-8"):
        ff.Cluster("f")
    with pytest.raises(ff.InvalidInput, match=r"f:4: .*Łódź"):
        ff.Cluster("f", encoding="cp1250")
