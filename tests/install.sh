#!/usr/bin/env bash
# Installs the last commit from a wheel, an sdist and a git URL, each into an empty environment
# outside the checkout, and runs the demo there without torch.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

git clone --quiet "$checkout" source
"$python" -m venv tools
tools/bin/pip install --quiet build
tools/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
cp -r source/examples .

for origin in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
    "$python" -m venv --clear user
    user/bin/pip install --quiet --no-cache-dir "$origin"
    user/bin/python -m examples.demo >/dev/null
    user/bin/python -m examples.find_shape_bug >/dev/null
    user/bin/shapeguard check examples/find_shape_bug.py 2>/dev/null
    echo "works from $origin"
done
