import fs from "node:fs"
import { syncBuiltinESMExports } from "node:module"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { vi } from "vitest"
import { supervise } from "../../src/sandbox/supervise.ts"
import { temporaryFolder } from "../agent/stage.ts"

it.scopedLive("a pipe that can be opened at only one end leaves nothing behind", () =>
  Effect.gen(function* () {
    const folder = yield* temporaryFolder
    const { openSync } = fs
    const readers: Array<number> = []
    const spy = vi.spyOn(fs, "openSync").mockImplementation((path, flags, mode) => {
      if (!path.toString().startsWith(folder)) return openSync(path, flags, mode)
      if (flags === fs.constants.O_WRONLY) throw new Error("too many open files")
      readers.push(openSync(path, flags, mode))
      return readers.at(-1)!
    })
    syncBuiltinESMExports()
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        spy.mockRestore()
        syncBuiltinESMExports()
      })
    )

    const watcher = { onOutput: () => {}, afterExit: () => Effect.void }
    const error = yield* Effect.flip(supervise({ argv: ["true"], cwd: folder, env: {} }, folder, watcher))
    expect(error.reason).toContain("too many open files")
    expect(() => fs.fstatSync(readers[0]!)).toThrow("EBADF")
    expect(fs.readdirSync(folder)).toEqual([])
  })
)
