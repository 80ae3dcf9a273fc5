FROM python:3.11-slim
WORKDIR /src
COPY requirements/run.txt .
RUN pip install --no-cache-dir -r run.txt
COPY pyproject.toml README.md LICENSE ./
COPY app app
COPY examples examples
COPY migrations migrations
RUN pip install --no-cache-dir --no-deps . \
    && useradd --uid 10001 fieldwise \
    && install -d -o fieldwise /data
USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["fieldwise"]
CMD ["serve", "--host", "0.0.0.0"]
