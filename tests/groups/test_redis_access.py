"""Who may use a job on Redis, and what they are told if they may not."""

import os
import subprocess

import pytest
from group_support import assert_works
from redis_support import Redis, free_port

import fanfold as ff

pytestmark = pytest.mark.needs("redis")

PASSWORD = "p@ss:w/rd#1"


def refusal(job, kind, **options):
    with pytest.raises(kind) as raised:
        job.joining(**{"rank": 0, "size": 1, **options}).result()
    assert PASSWORD not in str(raised.value)
    return str(raised.value)


def test_a_password(job):
    with Redis("--requirepass", PASSWORD, client=["--no-auth-warning", "-a", PASSWORD]) as redis:
        assert "needs a password" in refusal(job, ff.EngineLost, engine=redis.url)
        wrong = redis.url.replace("//", f"//:{PASSWORD}x@")
        assert "refused the user name or the password" in refusal(job, ff.EngineLost, engine=wrong)
        for spelling in (PASSWORD, "p%40ss%3Aw%2Frd%231"):
            crew = job.crew(2, engine=redis.url.replace("//", f"//:{spelling}@") + "/3")
            crew.run(assert_works)
            assert redis.keys() == [] != redis.call("-n", 3, "KEYS", "*").split()
            crew.run(lambda g: g.leave())


def test_a_user_with_few_rights(job):
    with Redis() as redis:
        redis.call("ACL", "SETUSER", "few", "on", f">{PASSWORD}", "~fanfold:*", "+@all", "-@dangerous")
        redis.call("ACL", "SETUSER", "none", "on", f">{PASSWORD}", "~other:*", "+@all")
        crew = job.crew(2, engine=redis.url.replace("//", f"//few:{PASSWORD}@"))
        crew.run(assert_works)
        assert crew.run(lambda g: (g.counter("c").add(), g.barrier(), g.counter("c").read())[2]) == [2, 2]
        assert "NOPERM" in refusal(job, ff.EngineLost, engine=redis.url.replace("//", f"//none:{PASSWORD}@"))


def test_tls_checks_the_certificate(job, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    files = ["-keyout", key, "-out", certificate, "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    options = ["--port", 0, "--tls-key-file", key, "--tls-cert-file", certificate, "--tls-auth-clients", "no"]
    with Redis(*options, port_option="--tls-port", client=["--tls", "--cacert", certificate]) as redis:
        url = redis.url.replace("redis:", "rediss:")
        assert "not trusted" in refusal(job, ff.EngineLost, engine=url)
        job.environment["SSL_CERT_FILE"] = str(certificate)
        assert "mismatch" in refusal(job, ff.EngineLost, engine=url.replace("127.0.0.1", "localhost"))
        job.crew(2, engine=url).run(assert_works)


def test_a_wrong_key_is_refused_by_name(job):
    crew = job.crew(1)
    job.environment["FANFOLD_KEY"] = PASSWORD
    assert "another job key than the one in FANFOLD_KEY" in refusal(
        job, ff.InvalidInput, rank=None, size=None
    )
    crew.run(assert_works)


def test_the_key_file_is_made_once_and_kept_private(job, tmp_path):
    job.environment.update(FANFOLD_KEY="", XDG_CONFIG_HOME=str(tmp_path))
    crew = job.crew(4)
    key = tmp_path / "fanfold/key"
    assert os.listdir(key.parent) == ["key"]
    assert key.stat().st_mode & 0o777 == 0o600
    crew.run(lambda g: g.leave())

    first = job.joining(rank=0, size=2)
    job.environment["FANFOLD_KEY"] = key.read_text().strip()
    assert [job.joining(rank=1, size=2).result(), first.result()] == [1, 0]

    job.environment["FANFOLD_KEY"] = ""
    key.chmod(0o644)
    assert f"chmod 600 {key}" in refusal(job, ff.InvalidInput)


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("", "no valid host"),
        ("127.0.0.1:0", "port"),
        ("127.0.0.1:x", "port"),
        ("127.0.0.1/x", "database"),
        ("127.0.0.1?db=1", "options"),
        ("[::1", "["),
    ],
)
def test_a_bad_url(job, rest, cause):
    assert cause in refusal(job, ff.InvalidInput, engine=f"redis://user:{PASSWORD}@{rest}")


def test_no_server_and_no_name(job):
    url = f"redis://:{PASSWORD}@127.0.0.1:{free_port()}"
    assert "cannot reach Redis at 127.0.0.1" in refusal(job, ff.EngineLost, engine=url)
    with pytest.raises(ff.InvalidInput, match="needs a name"):
        job.joining(job=None).result()
