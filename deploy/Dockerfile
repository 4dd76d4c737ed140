# Built from the root of the repository: see compose.yaml.
FROM python:3.14-slim
# For run_python's sandbox, which also needs Landlock in the host's kernel.
RUN apt-get update && apt-get install --yes --no-install-recommends libseccomp2 && rm -r /var/lib/apt/lists/*
COPY . /tmp/handrail
RUN pip install --no-cache-dir "/tmp/handrail[server]" && rm -r /tmp/handrail
RUN useradd --create-home handrail
COPY deploy/ /srv/agent/
USER handrail
WORKDIR /srv/agent
EXPOSE 2026
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:2026/ready')"]
# On every interface of the container, so it refuses to start without tokens.
CMD ["handrail", "serve", "aegra.json", "--host", "0.0.0.0"]
