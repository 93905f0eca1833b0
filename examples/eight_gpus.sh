#!/usr/bin/env bash
# Trains the qwen3-8b recipe on one node of eight GPUs. NOT RUN: it has met no GPU and no SGLang.
#
#   examples/eight_gpus.sh --out runs/8b --set tasks.train=train.jsonl --set tools.corpus=corpus.jsonl
#
# SGLANG_PYTHON names the Python that has SGLang, if that is in an environment of its own.
set -euo pipefail

# SGLang takes new weights only with its admin key.
export PARL_SAMPLER_KEY="${PARL_SAMPLER_KEY:-$(python -c 'import secrets; print(secrets.token_hex())')}"

CUDA_VISIBLE_DEVICES=0,1 "${SGLANG_PYTHON:-python}" -m sglang.launch_server \
  --model-path Qwen/Qwen3-8B --tp-size 2 --host 127.0.0.1 --port 30000 \
  --admin-api-key "$PARL_SAMPLER_KEY" &
server=$!
trap 'kill $server' EXIT
until curl --silent --fail --output /dev/null --noproxy '*' http://127.0.0.1:30000/health; do
  kill -0 $server
  sleep 2
done

CUDA_VISIBLE_DEVICES=2,3,4,5,6,7 parl train qwen3-8b --no-eval --resume "$@"
