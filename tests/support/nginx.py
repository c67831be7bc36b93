"""nginx with the manual's configuration, and a certificate made on the spot."""

import re
import shutil
import subprocess
from contextlib import contextmanager

from tests.support import ROOT, missing, wait_for
from tests.support.postgres import free_port, is_listening


@contextmanager
def proxy(service, folder):
    """Gives the service's address behind it. The certificate is `tuner.crt` in the folder."""
    program, port = shutil.which("nginx") or missing("nginx"), free_port()
    certify = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tuner "
        "-addext subjectAltName=IP:127.0.0.1 -keyout tuner.key -out tuner.crt"
    )
    subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
    server = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.S)[1]
    server = server.replace("listen 443", f"listen 127.0.0.1:{port}")
    server = server.replace("/etc/ssl", str(folder)).replace("http://127.0.0.1:8000", service)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    scratch = " ".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {scratch}\n{server}}}"
    )
    with subprocess.Popen([program, "-e", "stderr", "-c", folder / "nginx.conf"]) as nginx:
        try:
            wait_for(lambda: is_listening(port))
            yield f"https://127.0.0.1:{port}/tuner"
        finally:
            nginx.kill()
