# From the repository's root:
#   docker build --file deploy/Dockerfile --tag shardgate .
#   docker build --file deploy/Dockerfile --tag shardgate/echo --target echo .
# The proxy uses parts of Node that are no public API, so this is exactly the version that the tests run on.
ARG BASE_IMAGE=docker.io/library/node:24.16.0-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN node bin/build.js \
 && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
 && find node_modules -type f \( -name '*.d.ts' -o -name '*.d.[cm]ts' -o -name '*.map' \) -delete \
 && chmod -R a+rX package.json dist node_modules

FROM ${BASE_IMAGE} AS runtime
ENV NODE_ENV=production
WORKDIR /app
COPY --from=build /app/package.json ./
# The user is a number, so that the kubelet can check runAsNonRoot. Any other works too: nothing is written or owned.
USER 65532:65532

# The sample app.
FROM runtime AS echo
COPY --from=build /app/node_modules/ws node_modules/ws
COPY --from=build /app/dist/tools/echo dist/tools/echo
EXPOSE 8080
ENTRYPOINT ["node", "/app/dist/tools/echo/main.js"]

# The product. It has nothing of tools/.
FROM runtime
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist/services dist/services
LABEL org.opencontainers.image.title="Shardgate" org.opencontainers.image.licenses="Apache-2.0"
ENTRYPOINT ["node", "/app/dist/services/cli/main.js"]
