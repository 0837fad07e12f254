FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26 AS build
WORKDIR /src
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=v0.1.0-dev
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH make build VERSION=$VERSION \
    PROGRAMS="./cmd/headroom-controller ./cmd/headroom-scheduler"

# This base has the CA certificates, and the time zone data that schedules need.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /src/bin/headroom-controller /src/bin/headroom-scheduler /usr/local/bin/
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
CMD ["headroom-scheduler"]
