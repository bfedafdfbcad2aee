#!/usr/bin/env bash
# Everything that needs a GPU, in one command. Logs go under $OUT. It needs no install.
#   benchmarks/gpu_check.sh [SCRIPT.py ...]    further scripts are timed in the same run
#   STEPS="bench kernels" benchmarks/gpu_check.sh    only some steps
set -uo pipefail
cd "$(dirname "$0")/.."
OUT=${OUT:-results} PYTHON=${PYTHON:-python3}
STEPS=${STEPS:-"tests bench kernels peers bulk detection profile sanitizer"}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH}
mkdir -p "$OUT"
failed=0 summary=""

# step NAME LOG SECONDS COMMAND...
step() {
  local name=$1 log=$OUT/$2.log limit=$3 began=$SECONDS verdict=passed
  shift 3
  [[ " $STEPS " == *" $name "* ]] || return 0
  echo "## $*" >>"$log"
  if ! command -v "$1" >/dev/null; then
    verdict="NOT RUN: $1 is missing"
  else
    timeout "$limit" "$@" >>"$log" 2>&1 || { verdict="FAILED with status $?"; failed=1; }
  fi
  summary+="$name: $verdict ($((SECONDS - began)) s)"$'\n'
}

"$PYTHON" -c "from gpufp.device import select_backend; print(select_backend('cuda').description)" || exit 1
rm -f "$OUT"/{tests,speed,sanitizer,profile}.log
step tests tests 170 "$PYTHON" -m pytest -m gpu -q --tb=short -p no:cacheprovider
step bench speed 30 "$PYTHON" -m gpufp bench --device cuda -o "$OUT/bench"
step kernels speed 50 "$PYTHON" -m benchmarks.kernels
step peers speed 150 "$PYTHON" -m benchmarks.peers
step bulk speed 60 "$PYTHON" -m benchmarks.bulk
step detection speed 30 "$PYTHON" -m benchmarks.detection
step profile profile 35 ncu --clock-control none --section SpeedOfLight --section Occupancy --launch-count 8 \
  --kernel-name 'regex:spwvd|denoise|bidiagonalise|bisect|triple_products' \
  "$PYTHON" -c "import gpufp, gpufp.simulate as s; gpufp.entropies(s.reference_segments(4096), device='cuda')"
# Last, since these are the slowest.
for tool in memcheck racecheck; do
  step sanitizer sanitizer 120 compute-sanitizer --tool $tool --error-exitcode 1 "$PYTHON" -m pytest -m gpu -q \
    -p no:cacheprovider --ignore tests/bulk --ignore tests/cli -k "not any_ and not library"
done
STEPS+=" script"
for script in "$@"; do step script speed 120 "$PYTHON" "$script"; done

tail -n 15 "$OUT/tests.log" 2>/dev/null
grep -hv '^$' "$OUT/speed.log" 2>/dev/null | head -n 130
printf '%s' "$summary"
exit $failed
