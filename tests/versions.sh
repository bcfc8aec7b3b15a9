#!/usr/bin/env bash
# Runs the tests on other versions of Python and torch, each pair in an environment of its own
# under build/versions. Needs micromamba, and uv in $PYTHON. Arguments go to pytest.
# $ONLY chooses among the environments, by name or as "oldest" and "newest".
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
out=$PWD/build/versions

# With the main environment's Python 3.11 and torch 2.13, every supported release of either.
all=(py3.11-torch2.9 py3.12-torch2.10 py3.13-torch2.11 py3.12-torch2.12 py3.14-torch2.14
    py3.13-torch2.15 py3.15-torch2.16)
chosen=${ONLY:-${all[*]}}
chosen=${chosen/oldest/${all[0]}}
chosen=${chosen/newest/${all[-1]}}

failed=()
for name in $chosen; do
    [[ $name =~ ^py([0-9.]+)-torch([0-9.]+)$ ]] || { echo "$name is not like ${all[0]}" >&2; exit 2; }
    base=$out/python${BASH_REMATCH[1]}
    echo "== $name"
    [ -x "$base/bin/python" ] || micromamba create --quiet --yes --prefix "$base" \
        --channel conda-forge "python=${BASH_REMATCH[1]}"
    "$python" -m uv venv --quiet --allow-existing --python "$base/bin/python" "$out/$name"
    grep -v '^torch==' requirements/test.txt | "$python" -m uv pip install --quiet \
        --python "$out/$name" --requirement - "torch==${BASH_REMATCH[2]}.*" \
        --editable . --reinstall-package shapeguard
    OMP_NUM_THREADS=1 "$out/$name/bin/python" -m pytest -q -n 2 --dist loadfile "$@" ||
        failed+=("$name")
done
[ ${#failed[@]} -eq 0 ] || { echo "failed on ${failed[*]}" >&2; exit 1; }
