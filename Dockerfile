FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/tallystick UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
WORKDIR /source
# The dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --extra chat --no-install-project
COPY README.md LICENSE ./
COPY schemas schemas
COPY producers/python producers/python
COPY stream_app stream_app
COPY ledger ledger
COPY examples examples
RUN uv sync --frozen --no-dev --extra chat --no-editable

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home tallystick && install -d -o tallystick -g tallystick /data
COPY --from=build /opt/tallystick /opt/tallystick
ENV PATH=/opt/tallystick/bin:$PATH
USER 10001
WORKDIR /data
ENTRYPOINT ["tallystick"]
CMD ["--help"]
