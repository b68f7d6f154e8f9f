# From the repository's root: docker build -f deploy/Dockerfile -t itx .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOWORK=off GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -tags grpcnotrace -trimpath -ldflags="-s -w" -o /out/itx ./cmd/itx \
    && mkdir /out/data

# The base has root certificates and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/itx /usr/local/bin/itx
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV ITX_DATA=/data ITX_HTTP=:7410 ITX_GRPC=:7411 ITX_CLUSTER=:7412
EXPOSE 7410 7411 7412
ENTRYPOINT ["/usr/local/bin/itx"]
CMD ["serve"]
