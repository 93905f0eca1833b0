# Sourced by one_gpu.sh and eight_gpus.sh. SGLANG_PYTHON names the Python that has SGLang.

# SGLang takes adapters only with its admin key.
export PARL_SAMPLER_KEY="${PARL_SAMPLER_KEY:-$(python -c 'import secrets; print(secrets.token_hex())')}"

# Starts the server with these options, waits until it answers, and stops it when the script ends.
start_sglang() {
  "${SGLANG_PYTHON:-python}" -m sglang.launch_server --host 127.0.0.1 --port 30000 \
    --admin-api-key "$PARL_SAMPLER_KEY" --enable-lora --max-lora-rank 16 --lora-target-modules all "$@" &
  server=$!
  trap 'kill $server 2> /dev/null && wait $server || true' EXIT
  until curl --silent --fail --output /dev/null --noproxy '*' http://127.0.0.1:30000/health; do
    kill -0 $server 2> /dev/null || { echo "SGLang did not start" >&2; exit 1; }
    sleep 2
  done
}
