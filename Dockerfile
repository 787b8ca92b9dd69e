# An image for workers and the console. It works in this repository, and in any project that depends on perdure.
# Temporal's native module needs glibc, so Alpine will not do.
FROM node:26.13.0-trixie-slim AS build
WORKDIR /app
COPY . .
RUN npm ci --no-audit --no-fund && npm prune --omit=dev --ignore-scripts

FROM node:26.13.0-trixie-slim
# The native module reads the system's certificates to reach Temporal over TLS.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates \
  && rm -rf /var/lib/apt/lists/* \
  && install --directory --owner node --group node --mode 700 /var/lib/perdure/blobs
WORKDIR /app
COPY --from=build /app .
RUN ln -s "$(dirname "$(node -p 'require.resolve("perdure/package.json")')")/dist/cli/main.js" /usr/local/bin/perdure
ENV NODE_ENV=production
USER node
ENTRYPOINT ["node", "/usr/local/bin/perdure"]
