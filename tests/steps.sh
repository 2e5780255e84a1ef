# shellcheck shell=bash
# Runs checks and adds up their results, for tests/run and .ci/run. Steps may run side by side:
# each appends "PASSED FAILED SKIPPED NAME" to the tally in $BERTHFS_RESULTS.

start_tally() {
    export BERTHFS_RESULTS=$1
    rm -rf "$BERTHFS_RESULTS"
    mkdir -p "$BERTHFS_RESULTS"
    : >"$BERTHFS_RESULTS/tally"
}

# tally NAME STATUS PASSED FAILED SKIPPED: a bad status or no test at all is a failure by itself.
tally() {
    local failed=$4
    if [ "$failed" = 0 ] && { [ "$2" != 0 ] || [ "$(($3 + $5))" = 0 ]; }; then
        failed=1
    fi
    echo "$3 $failed $5 $1" >>"$BERTHFS_RESULTS/tally"
    echo "== $1: $([ "$failed" = 0 ] && echo ok || echo FAILED), at $SECONDS s"
    [ "$failed" = 0 ]
}

# step NAME COMMAND...: one check, whose output is shown only if it fails.
step() {
    local log=$BERTHFS_RESULTS/$1.log status=0
    "${@:2}" >"$log" 2>&1 || status=$?
    [ "$status" = 0 ] || tail -n 200 "$log"
    tally "$1" "$status" "$((status == 0))" 0 0
}

# compile DIRECTORY 'TARGETS' MESON-OPTION...
compile() {
    local again=()
    [ ! -e "$1/build.ninja" ] || again=(--reconfigure)
    # shellcheck disable=SC2086 # the targets are several words
    meson setup "${again[@]}" "$1" "${@:3}" && ninja -C "$1" -j "$(nproc)" -k 0 $2
}

unit_tests() {
    local log=$1/meson-logs/testlog.txt status=0
    UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
        meson test -C "$1" --no-rebuild --print-errorlogs || status=$?
    tally "unit tests" "$status" "$(grep -ac '^\[       OK \]' "$log")" \
        "$(grep -a '^\[  FAILED  \] [a-z_]' "$log" | sort -u | wc -l)" \
        "$(grep -a '^\[  SKIPPED \] [a-z_]' "$log" | sort -u | wc -l)"
}

# system_tests NAME BUILD PYTEST-ARGUMENT...
system_tests() {
    local report=$BERTHFS_RESULTS/$1.xml status=0 counts
    (cd tests/system && BERTHFS_BUILD=$2 /usr/bin/python3 -m pytest -q --junitxml="$report" \
        "${@:3}") || status=$?
    counts=$(/usr/bin/python3 - "$report" <<'END'
import sys, xml.etree.ElementTree as tree
cases = [{part.tag for part in case} for case in tree.parse(sys.argv[1]).iter("testcase")]
failed = sum(bool(case & {"failure", "error"}) for case in cases)
skipped = sum("skipped" in case for case in cases)
print(len(cases) - failed - skipped, failed, skipped)
END
    ) || counts="0 0 0"
    # shellcheck disable=SC2086 # three numbers
    tally "$1" "$status" $counts
}

# Prints the closing line, and fails if anything did.
close_tally() {
    awk '{ passed += $1; failed += $2; skipped += $3 }
         $2 > 0 { $1 = $2 = $3 = ""; sub(/^ +/, ""); print "FAILED: " $0 }
         END {
             if (skipped) print "WARNING: " skipped " tests were SKIPPED. The reasons are above."
             printf "%d passed, %d failed%s\n", passed, failed,
                    skipped ? ", " skipped " skipped" : ""
             exit failed > 0
         }' "$BERTHFS_RESULTS/tally"
}
