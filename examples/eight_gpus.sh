#!/usr/bin/env bash
# Trains the qwen3-8b recipe on one node: SGLang samples on four GPUs while the other four learn.
# It has never run on a GPU: see docs/guides/scaling.md.
#
#   examples/eight_gpus.sh --out runs/8b --set tasks.train=train.jsonl --set tools.corpus=corpus.jsonl
set -euo pipefail
source "$(dirname "$0")/sglang.sh"

CUDA_VISIBLE_DEVICES=0,1,2,3 start_sglang --model-path Qwen/Qwen3-8B --tp-size 4
CUDA_VISIBLE_DEVICES=4,5,6,7 parl train qwen3-8b --no-eval --resume "$@"
