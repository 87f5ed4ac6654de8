#!/usr/bin/env bash
# Runs the programs in ignis.tar.xz, on a host that has CUDA and no Rust.
set -uo pipefail
shopt -s nullglob

usage() {
    cat <<'TEXT'
usage: run.sh test [PACKAGE] [FILTER] [ARGS]      the tests, then the examples that check themselves
       run.sh sanitize [PACKAGE] [FILTER] [ARGS]  the GPU tests, under compute-sanitizer
       run.sh demo [ARGS]
       run.sh bench [ARGS]
       run.sh differential [ARGS]                 random calls against their definitions; see --help
       run.sh example NAME [ARGS]                 any packed example or binary
CUDA_HOME names the toolkit (default /usr/local/cuda).
NCCL_HOME names NCCL (default: the toolkit's, then python3's, then the system's).
IGNIS_TEST_TIMEOUT is the seconds that each test program may take (default 300).
TEXT
}

die() {
    echo "run.sh: $*" >&2
    exit 2
}

# Sets $tree to the archive's contents, unpacked once for each distinct archive.
unpack() {
    local archive cache sum partial
    archive=$(dirname "$(readlink -f "$0")")/ignis.tar.xz
    cache=${XDG_CACHE_HOME:-${HOME:-$PWD}/.cache}/ignis/packs
    [[ -f $archive ]] || die "$archive is missing: copy the whole pack folder"
    sum=$(sha256sum <"$archive")
    tree=$cache/${sum:0:16}
    [[ -d $tree ]] && touch "$tree" && return
    mkdir -p "$cache" && partial=$(mktemp -d "$cache/partial.XXXXXX") ||
        die "cannot write to $cache: set XDG_CACHE_HOME to a folder that is writable"
    find "$cache" -mindepth 1 -maxdepth 1 -mtime +7 -exec rm -rf {} +
    if ! tar -xJf "$archive" --no-same-owner -m -C "$partial"; then
        rm -rf "$partial"
        die "cannot unpack $archive: it needs tar, xz and a whole copy"
    fi
    mv -T "$partial" "$tree" 2>/dev/null || rm -rf "$partial"
}

# Replaces this script with the packed example or binary NAME.
start() {
    local name=$1 program
    shift
    for program in "$tree/examples/$name" "$tree/bin/$name"; do
        [[ -f $program ]] && exec "$program" "$@"
    done
    die "$name is not in this pack, which has:" $(find "$tree" -maxdepth 2 -type f -executable -printf '%f ')
}

# Puts NCCL on the loader's path, behind the toolkit unless it is named. PyTorch installs it as a wheel.
find_nccl() {
    local dir
    if [[ -n ${NCCL_HOME:-} ]]; then
        for dir in "$NCCL_HOME"/{,nvidia/nccl/}lib{,64}; do
            [[ -f $dir/libnccl.so.2 ]] && export LD_LIBRARY_PATH=$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} && return
        done
        die "NCCL_HOME is $NCCL_HOME, which holds no lib/libnccl.so.2"
    fi
    while read -r dir; do
        dir=$dir/nvidia/nccl/lib
        [[ -f $dir/libnccl.so.2 ]] && export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$dir && return
    done < <(python3 -c 'import sys; print(*sys.path, sep="\n")' 2>/dev/null)
}

# ignis never destroys a cuBLAS handle, so memcheck reports the memory of each.
only_cublas_handles_leaked() {
    grep -q '^test result: ok' "$log" &&
        grep -q "ERROR SUMMARY: $(grep -c 'Host Frame: cublasCreate' "$log") error" "$log"
}

# Runs one program under the time limit, and adds its outcome to the summary.
step() {
    local label=$1 status=0 began=$SECONDS count
    shift
    echo "== $label"
    # Through a file, not a pipe, which a child that outlives the program would hold open.
    : >"$log"
    timeout --kill-after=10 "$limit" "$@" </dev/null >>"$log" 2>&1 &
    running=$!
    tail --pid="$running" --sleep-interval=0.1 --lines=+1 --follow "$log"
    wait "$running" || status=$?
    running=
    ((status == 99)) && only_cublas_handles_leaked && status=0
    count=$(sed -n 's/^test result: .* \([0-9]*\) passed;.*/\1/p' "$log" | tail -n 1)
    passed=$((passed + ${count:-1 - (status != 0)}))
    if ((status == 0)); then
        [[ $count == 0 ]] || summary+=("ok      $label (${count:+$count tests, }$((SECONDS - began)) s)")
        return
    fi
    failures=$((failures + 1))
    if ((status == 124)); then
        summary+=("FAILED  $label (still running after $limit s)")
    else
        summary+=("FAILED  $label (exit status $status)")
    fi
    mapfile -t -O "${#summary[@]}" summary < <(
        sed -n 's/^test \(.*\) \.\.\. FAILED$/          \1/p
                s/^test \(.* has been running for\) /          \1 /p' "$log"
    )
}

run_tests() {
    local mode=$1 package='*' program label name sanitizer left_out chosen
    shift
    if [[ -n ${1:-} && -d $tree/tests/$1 ]]; then
        package=$1
        shift
    fi
    limit=${IGNIS_TEST_TIMEOUT:-300} passed=0 failures=0 summary=() running=
    log=$(mktemp) || die "cannot make a temporary file"
    trap 'rm -f "$log"; [[ -z $running ]] || kill "$running"' EXIT
    if [[ $mode == sanitize ]]; then
        sanitizer=$(PATH=$cuda/bin:$cuda/compute-sanitizer:$PATH && command -v compute-sanitizer) ||
            die "compute-sanitizer is not in $cuda/bin or on PATH: set CUDA_HOME to a full toolkit"
        # Tests provoke API errors on purpose, and fault kernels in child processes.
        sanitizer=("$sanitizer" --error-exitcode 99 --require-cuda-init no
            --target-processes application-only)
        # The sanitizer waits for the device whenever a module is unloaded, which ruins any capture. So
        # tests run one at a time, without the one that unloads in a capture. Of the others left out,
        # one leaks on purpose, one only repeats 100,000 launches, and one scans terabytes of guards.
        export RUST_TEST_THREADS=1
        left_out=(--skip loading_work_inside_a_captured --skip whatever_happens_to_its_source
            --skip tuning_searches --skip wider_than_32_bits)
    fi

    for program in "$tree"/tests/$package/*; do
        label=${program#"$tree/tests/"}
        if [[ $mode == test ]]; then
            step "$label" "$program" --include-ignored "$@"
            continue
        fi
        [[ $("$program" --ignored --list "$@" 2>&1) == "0 tests"* ]] && continue
        step "$label memcheck" "${sanitizer[@]}" --tool memcheck --leak-check full \
            --report-api-errors no "$program" --ignored "$@" "${left_out[@]}"
        if [[ $label == ignis-blas/* ]]; then
            # These tests reach all of our kernels. Some of cuBLAS's own fault under racecheck.
            (($#)) && chosen=("$@") || chosen=(decode:: graphs:: index_on_the_device)
            step "$label racecheck" "${sanitizer[@]}" --tool racecheck \
                --kernel-name regex='^(gemv_(dot|tensor|reduce)|restage_copy|index_from_zero)$' \
                "$program" --ignored "${chosen[@]}" "${left_out[@]}"
        elif [[ $label == ignis-differential/* ]]; then
            # Those of ignis-linear's kernels that use shared memory.
            step "$label racecheck" "${sanitizer[@]}" --tool racecheck \
                --kernel-name regex='^_Z[0-9](fused|routed|sort)' "$program" --ignored "${@:-quantized_layers}"
            (($#)) || step "$label racecheck of ignis-blas" "${sanitizer[@]}" --tool racecheck \
                --kernel-name regex='^(elementwise|dsdot)$' "$program" --ignored random_casts
        fi
    done
    if [[ $mode == test && $package == '*' ]]; then
        while read -r name; do
            [[ ${1:-} == -* || $name == *"${1:-}"* ]] && step "example $name" "$tree/examples/$name"
        done <"$tree/examples.txt"
    fi

    printf '%s\n' '' '== summary' "${summary[@]}"
    echo "$passed passed; $failures programs failed"
    ((failures == 0)) || exit 1
    ((passed > 0)) || die "no test matches"
}

command=${1:-}
case $command in
    test | sanitize | demo | bench | differential | example) shift ;;
    -h | --help | help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
esac

cuda=${CUDA_HOME:-/usr/local/cuda}
for dir in "$cuda"/nvidia/*/lib "$cuda/lib" "$cuda/lib64"; do
    [[ -d $dir ]] && export LD_LIBRARY_PATH=$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
done
unpack
[[ -d $tree/tests/ignis-nccl ]] && find_nccl

case $command in
    test | sanitize) run_tests "$command" "$@" ;;
    demo) start demo "$@" ;;
    bench)
        [[ ${1:-} == collectives ]] && start "$@"
        start ignis-bench "$@"
        ;;
    differential) start differential "$@" ;;
    example) start "${1:?run.sh example needs a name}" "${@:2}" ;;
esac
