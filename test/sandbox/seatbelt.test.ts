import { execSync } from "node:child_process"
import { mkdirSync, statSync } from "node:fs"
import { dirname } from "node:path"
import { assert, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Fence } from "../../src/sandbox/Fence.ts"
import { macEnvironment } from "../../src/sandbox/macEnvironment.ts"
import { seatbeltArguments } from "../../src/sandbox/seatbelt.ts"
import { makeWorld } from "../tools/world.ts"

const project = '/work/a") (allow default) ("'

const fence: Fence = {
  zones: [
    { path: "/", access: "read" },
    { path: "/dev", access: "hidden" },
    { path: "/state", access: "hidden" },
    { path: "/state/scratch", access: "write" },
    { path: project, access: "write" },
    { path: `${project}/.git/hooks`, access: "read" }
  ],
  guarded: []
}

/** The profile's rules, with each parameter filled in. */
const rulesOf = (network: boolean) => {
  const args = seatbeltArguments(fence, network, ["/state/scratch"])
  const value = (name: string) => args.find((arg) => arg.startsWith(`${name}=`))!.slice(name.length + 1)
  return args
    .at(-1)!
    .replace(/\(param "(\w+)"\)/g, (_, name: string) => value(name))
    .split("\n")
}

it("never writes a path into the profile", () => {
  expect(seatbeltArguments(fence, true, [project]).at(-1)).not.toMatch(/\/work|\/state|allow default/)
})

it("denies by default, and lets an inner zone overrule the one around it", () => {
  const expected = [
    "(deny default)",
    "(deny file-read* file-write* (subpath /state))",
    "(allow file-read* file-write* (subpath /state/scratch))",
    `(allow file-read* file-write* (subpath ${project}))`,
    `(deny file-write* (subpath ${project}/.git/hooks))`,
    "(allow file-read-metadata (literal /state))",
    `(deny file-write-unlink (literal ${project}/.git))`
  ]
  assert.deepStrictEqual(
    rulesOf(false).filter((rule) => expected.includes(rule)),
    expected
  )
  expect(rulesOf(false).join()).not.toContain("subpath /dev")
})

it("opens addresses and the services of TLS only when asked, and never every Unix socket", () => {
  expect(rulesOf(false).join()).not.toMatch(/ ip |trustd/)
  expect(rulesOf(true).join()).toMatch(/network-outbound \(remote ip.*com\.apple\.trustd\.agent/)
  expect(rulesOf(true).join()).not.toMatch(/network\*|network-outbound\)/)
  expect(rulesOf(false)).toContain("(allow network-outbound (remote unix-socket (subpath /state/scratch)))")
})

it("names each sysctl that may be read, and none gives another process's environment", () => {
  const rules = rulesOf(true).filter((rule) => rule.includes("sysctl-read"))
  for (const rule of rules) expect(rule).toMatch(/^\(allow sysctl-read( \(sysctl-name(-prefix)? "[\w.]+"\))+\)$/)
  const names = rules.join().match(/(?<=")[\w.]+(?=")/g)!
  expect(names).toContain("hw.ncpu")
  expect(names.filter((name) => "kern.procargs2".startsWith(name))).toEqual([])
})

it.scoped("gives commands a mktemp that makes its folder in the scratch", () =>
  Effect.gen(function* () {
    const { policy, scratch } = yield* makeWorld()
    mkdirSync(scratch)
    for (const command of ["mktemp -d", "mktemp", "mktemp -d -t build"]) {
      const made = execSync(command, { env: macEnvironment(policy), encoding: "utf8" }).trim()
      assert.strictEqual(dirname(made), scratch)
      assert.strictEqual(statSync(made).isDirectory(), command.includes("-d"))
    }
  })
)
