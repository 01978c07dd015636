import { spawnSync } from "node:child_process"
import { describe, it } from "@effect/vitest"
import { describeFenced } from "./enforcer.ts"

/** `describeFenced` for tests that need other programs. Without them they are skipped, or fail when `CI` is set. */
export const describeWith = (programs: ReadonlyArray<string>, name: string, tests: () => void) => {
  const missing = programs.filter((program) => spawnSync("sh", ["-c", 'command -v "$0"', program]).status !== 0)
  if (missing.length === 0) describeFenced(name, tests)
  else if (process.env.CI) it(name, () => Promise.reject(new Error(`Install ${missing.join(", ")}`)))
  else describe.skip(`${name} (skipped: ${missing.join(", ")} not installed)`, tests)
}
