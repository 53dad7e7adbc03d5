# Stay on Debian 12. Its nft is 1.0.6, and sets written by nft 1.1.3 or later crash the older nft
# in kube-proxy's image (kubernetes/kubernetes#136786).
ARG BASE_IMAGE=node:24-bookworm-slim

# The bundle is plain JavaScript, so one native build serves every architecture.
FROM --platform=$BUILDPLATFORM ${BASE_IMAGE} AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build

FROM ${BASE_IMAGE}
# util-linux has flock.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends conntrack iproute2 nftables util-linux \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
 && ln -s /opt/poolport/dist/poolport.js /usr/local/bin/poolport
COPY --from=build /src/package.json /src/LICENSE /opt/poolport/
COPY --from=build /src/dist /opt/poolport/dist
LABEL org.opencontainers.image.title="poolport" \
      org.opencontainers.image.licenses="Apache-2.0"
ENTRYPOINT ["poolport"]
CMD ["run"]
