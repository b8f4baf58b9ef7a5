# buildah build -t gputide .      (or podman, or docker build -f Containerfile)
ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
COPY autotools/setup autotools/setup
RUN autotools/setup
COPY . .
RUN autoreconf --force --install && \
    ./configure --prefix=/usr --disable-dependency-tracking \
        CFLAGS="-O2 -D_FORTIFY_SOURCE=2" LDFLAGS="-s -Wl,-z,relro,-z,now" && \
    make -s -j"$(nproc)" gputide && \
    deploy/image-root gputide /image

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /image/var/lib/gputide /var/lib/gputide
LABEL org.opencontainers.image.title=gputide org.opencontainers.image.licenses=MIT
ENV PATH=/usr/bin HOME=/var/lib/gputide
USER 65532:65532
ENTRYPOINT ["gputide"]
CMD ["run"]
