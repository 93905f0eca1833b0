#!/usr/bin/env bash
# Trains the qwen3-4b recipe on one GPU of 48 GB or more, where SGLang samples while parl learns.
# It has never run on a GPU: see docs/guides/scaling.md.
#
#   examples/one_gpu.sh --out runs/4b --set tasks.train=train.jsonl --set tools.corpus=corpus.jsonl
set -euo pipefail
source "$(dirname "$0")/sglang.sh"

start_sglang --model-path Qwen/Qwen3-4B-Instruct-2507 --context-length 16384 --mem-fraction-static 0.5
parl train qwen3-4b --no-eval --resume --set sampler.server=sglang --set sampler.endpoint=http://127.0.0.1:30000 \
  --set cluster.workers=2 --set cluster.staleness=1 "$@"
