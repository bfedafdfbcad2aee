#!/usr/bin/env bash
# Everything that needs a GPU, in one command and under ten minutes from a cold cache. It needs no install.
#   benchmarks/gpu_check.sh [SCRIPT.py ...]        further scripts are timed in the same run
#   STEPS="job kernels" benchmarks/gpu_check.sh    only some steps
# Logs go under $OUT.
set -uo pipefail
cd "$(dirname "$0")/.."
OUT=${OUT:-results} PYTHON=${PYTHON:-python3}
STEPS=${STEPS:-"tests job bench kernels bulk detection peers profile sanitizer"}
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
mkdir -p "$OUT"
rm -f "$OUT"/{tests,speed,memcheck,racecheck,profile,summary}.log

# step NAME LOG SECONDS COMMAND...
step() {
  local name=$1 log=$OUT/$2.log limit=$3 began=$SECONDS verdict=passed
  shift 3
  [[ " $STEPS script " == *" $name "* ]] || return 0
  echo "## $*" >>"$log"
  if ! command -v "$1" >/dev/null; then
    verdict="NOT RUN: $1 is missing"
  else
    timeout "$limit" "$@" >>"$log" 2>&1 || verdict="FAILED with status $?"
  fi
  echo "$name: $verdict ($((SECONDS - began)) s)" >>"$OUT/summary.log"
}

"$PYTHON" -c "from gpufp.device import select_backend; print(select_backend('cuda').description)" || exit 1
pytest=("$PYTHON" -m pytest -m gpu -q --tb=short -p no:cacheprovider)
# First, and on every core, since it also compiles the kernels for the other steps.
OMP_NUM_THREADS=1 step tests tests 100 "${pytest[@]}" -n auto --maxprocesses 14
step job speed 60 "$PYTHON" -m benchmarks.whole_job --profile
step bench speed 45 "$PYTHON" -m gpufp bench --device cuda -o "$OUT/bench"
step kernels speed 35 "$PYTHON" -m benchmarks.kernels
step bulk speed 45 "$PYTHON" -m benchmarks.bulk
step detection speed 30 "$PYTHON" -m benchmarks.detection
step peers speed 110 "$PYTHON" -m benchmarks.peers
for script in "$@"; do step script speed 60 "$PYTHON" "$script"; done
step profile profile 40 ncu --clock-control none --section SpeedOfLight --section Occupancy \
  --kernel-name 'regex:^(?!cupy|cub)[a-z_]+$' --launch-count 60 "$PYTHON" -m benchmarks.kernels --once
# These time nothing, so they run side by side.
for tool in memcheck racecheck; do
  OMP_NUM_THREADS=1 step sanitizer $tool 110 compute-sanitizer --tool $tool --target-processes all --error-exitcode 1 \
    "${pytest[@]}" -n auto --maxprocesses 7 --ignore tests/bulk --ignore tests/cli -k "not any_ and not library" &
done
wait

grep -hE '^(FAILED|ERROR)|passed|failed|SUMMARY' "$OUT"/{tests,memcheck,racecheck}.log 2>/dev/null | cut -c1-160 | tail -n 25
grep -hv '^$' "$OUT/speed.log" 2>/dev/null | head -n 130
cat "$OUT/summary.log"
! grep -q FAILED "$OUT/summary.log"
