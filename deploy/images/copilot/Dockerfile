# GitHub Copilot CLI, where providers/copilot.yaml expects its program.
ARG BASE=node:22-bookworm-slim
FROM ${BASE}

RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl git ripgrep \
 && rm -rf /var/lib/apt/lists/*

# The program stays root's, so that the agent cannot replace what the policy trusts.
ARG VERSION=1.0.102
RUN npm install --global --no-fund --no-audit "@github/copilot@${VERSION}" \
 && npm cache clean --force \
 && install -d -o 1000 -g 1000 /sandbox

# By number, so that a runtime can tell that it is not root.
USER 1000:1000
ENV HOME=/sandbox
WORKDIR /sandbox
CMD ["copilot"]
