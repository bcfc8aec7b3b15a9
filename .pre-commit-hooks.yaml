# It imports the files that it checks, so it runs in the project's own environment.
- id: shapeguard
  name: shapeguard check
  description: Verify each function that has a shape contract or jaxtyping annotations.
  entry: shapeguard check
  language: system
  files: \.py$
  require_serial: true
