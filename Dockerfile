# The daemon, with git, tmux, Node and two agents. docs/containers.md says how to run it.
FROM node:22-bookworm-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git python3 python3-venv tmux \
    && rm -rf /var/lib/apt/lists/*

ARG AGENTS="@agentclientprotocol/claude-agent-acp @agentclientprotocol/codex-acp"
RUN npm install --global $AGENTS && npm cache clean --force

COPY pyproject.toml constraints.txt README.md LICENSE package.json package-lock.json /build/
COPY src /build/src
COPY web /build/web
COPY vscode/package.json /build/vscode/
COPY scripts/build_hook.py /build/scripts/
RUN python3 -m venv /opt/minionry \
    && /opt/minionry/bin/pip install --no-cache-dir --constraint /build/constraints.txt /build uv \
    && ln -s /opt/minionry/bin/minionry /opt/minionry/bin/uv /usr/local/bin/ \
    && rm -rf /build

# A new volume takes this mode, so whichever user the container runs as can make its folders there.
RUN install -d -m 1777 /state /workspace
COPY --chmod=755 scripts/container-entry /usr/local/bin/

ENV HOME=/state/home MINIONRY_HOME=/state/minionry MINIONRY_HOST=0.0.0.0 MINIONRY_PORT=9042 WORKSPACE_ROOT=/workspace
WORKDIR /workspace
EXPOSE 9042
ENTRYPOINT ["container-entry"]
CMD ["minionry", "up", "--foreground", "--no-browser"]
