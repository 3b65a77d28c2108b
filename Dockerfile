# Serves the models in ./models. docs/deploying.md explains each step.
FROM python:3.11-slim

COPY pyproject.toml constraints.txt /source/
COPY slim /source/slim
COPY src /source/src
RUN pip install --no-cache-dir -c /source/constraints.txt /source/slim

# Kernels are compiled for a family of processors, not for the one that builds. On Arm, pass CPU=generic.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=""
COPY models /models
RUN chmod -R a+rX /models && adcast compile /models/*.model

USER 65534:65534
EXPOSE 8000
# The server refuses to start unless it is given ADCAST_TOKEN, or ADCAST_NO_TOKEN=1.
CMD ["sh", "-c", "exec adcast serve /models/*.model --host 0.0.0.0"]
