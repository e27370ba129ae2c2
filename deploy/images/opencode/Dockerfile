# OpenCode, where providers/opencode.yaml expects its program.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}

RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git ripgrep \
 && rm -rf /var/lib/apt/lists/*

# The program stays root's, so that the agent cannot replace what the policy trusts.
ARG VERSION=1.19.5
RUN npm install --global --no-fund --no-audit --allow-scripts=opencode-ai "opencode-ai@${VERSION}" \
 && npm cache clean --force \
 && install -d -o 1000 -g 1000 /sandbox

# By number, so that a runtime can tell that it is not root.
USER 1000:1000
ENV HOME=/sandbox
WORKDIR /sandbox
CMD ["opencode"]
