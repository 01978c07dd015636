import { chmodSync } from "node:fs"
import { describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { detectEnforcer } from "../../src/sandbox/Enforcer.ts"
import { systemFolders } from "../../src/sandbox/programs.ts"
import { Sandbox } from "../../src/sandbox/Sandbox.ts"
import { makeWorld } from "../tools/world.ts"

const found = await Effect.runPromise(Effect.either(detectEnforcer(systemFolders)))

/** This machine's enforcer, if it has one that works. */
export const enforcer = Either.getOrUndefined(found)

/** `describe` for tests that run fenced commands. Without an enforcer they are skipped, or fail when `CI` is set. */
export const describeFenced = (name: string, tests: () => void) => {
  if (Either.isRight(found)) describe(name, tests)
  else if (process.env.CI) it.effect(name, () => found)
  else describe.skip(`${name} (skipped: ${found.left.problem})`, tests)
}

/** A sandbox whose bubblewrap has no overlays, as before 0.11. `OLD_BWRAP` names a real one of those. */
export const withoutOverlays = Effect.map(makeWorld(), ({ base, put }) => {
  const real = process.env.OLD_BWRAP ?? enforcer?.path
  chmodSync(put(`${base}/bwrap`, `#!/bin/sh\ncase "$*" in *--tmp-overlay*) exit 1;; esac\nexec ${real} "$@"`), 0o755)
  return Sandbox.layerFrom([base])
})
