# The sandbox in a container, for docker-compose.yml. It is not the product's image; that is deploy/Dockerfile.
FROM docker.io/mambaorg/micromamba:2 AS micromamba

FROM docker.io/library/node:24-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates iproute2 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=micromamba /bin/micromamba /usr/local/bin/
WORKDIR /shardgate
COPY . .
# Asking for help makes the launcher fetch the programs and dependencies and compile, so that a start needs no network.
RUN node bin/shardgate.js sandbox --help
ENV PATH=/shardgate/.sandbox/bin:$PATH
CMD ["node", "bin/shardgate.js", "sandbox", "--publish"]
